#pragma once

#include <optional>
#include <string>
#include <vector>

#include "replay/driver_cost.hpp"
#include "trace/trace.hpp"

namespace forebay::cli {

struct BenchRequest {
  std::vector<std::string> files;  ///< Empty for the recorded traces.
  ReadOptions reading{};
  std::string device = "sim:0";
  std::string options;
  std::string peer_folder;
  std::vector<std::string> rows;  ///< Shell patterns; empty for every row.
  double seconds = 1;
  bool alone = false;
};

/// A measured ratio, where lower is better, and the times that it came from.
struct Figure {
  std::string name{};
  std::optional<double> value{};  ///< Empty without tcmalloc, where it is a ratio to that.
  std::optional<double> forebay_ns{};
  std::optional<double> rival_ns{};
  std::optional<double> allowance{};  ///< Replaces the row's target where it is higher.
  std::optional<DriverCost> cost{};
  std::string note{};
  std::vector<Figure> parts{};  ///< One for each trace.
};

struct BenchRow {
  std::string name;
  std::string measure;  ///< What the figure is a ratio of; rows in a run of one measure share a heading.
  std::string workload;
  double target{};
  std::string status{};  ///< "met", "missed", "unmeasured" or "failed".
  Figure figure{};
};

struct BenchReport {
  std::string device;
  std::string without_tcmalloc{};  ///< Why tcmalloc did not run; empty if it did.
  std::vector<BenchRow> rows{};
};

/// The rows that the patterns select, not yet measured. Throws `BadInput` for a pattern that selects none.
[[nodiscard]] std::vector<BenchRow> list_bench_rows(const std::vector<std::string>& patterns);

/// A row that fails is marked so, and the rest still run. Throws `BadInput` or the library's `Error`.
[[nodiscard]] BenchReport bench(const BenchRequest& request);

}  // namespace forebay::cli
