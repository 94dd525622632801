#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "replay/driver_cost.hpp"
#include "trace/trace.hpp"

namespace forebay::cli {

struct ReplayRequest {
  std::vector<std::string> files;
  ReadOptions reading{};
  std::string device;  ///< Empty for the default device.
  std::string options;
  std::string peer_folder;
  std::size_t streams = 0;  ///< 0 keeps the trace's own.
  bool native_streams = false;
  bool verify = false;
  bool fit = false;
  bool compare = false;
};

/// How an allocator did on a trace, or over several. A figure is empty if it was not or cannot be measured.
struct Score {
  std::optional<double> ns_per_allocation{};
  std::optional<double> time_over_forebay{};
  std::optional<double> reserved_over_live{};
  std::optional<double> smallest_limit_over_live{};
};

struct PeerResult {
  std::string name;
  std::string status = "ok";  ///< Or "missing" or "failed", with a reason.
  std::string reason{};
  std::size_t peak_reserved_bytes{};
  Score score{};
};

/// The result when the replay also makes the requests that failed in the recorded program.
struct RetryResult {
  std::size_t requests{};
  bool served{};
  std::optional<std::size_t> smallest_limit_bytes{};
};

struct TraceResult {
  std::string file;
  std::string name;
  std::size_t allocations{};
  std::size_t streams{};
  std::size_t peak_live_bytes{};
  std::size_t peak_reserved_bytes{};
  std::size_t driver_calls{};
  std::size_t handles_created{};
  std::optional<DriverCost> cost{};
  std::optional<DriverCost> cost_near_limit{};
  double first_run_ns_per_allocation{};
  std::optional<std::size_t> smallest_limit_bytes{};
  Score score{};
  std::vector<PeerResult> peers{};
  RetryResult failed{};
  std::string format{};
  std::vector<std::string> sources{};  ///< The chosen ones.
  std::size_t held_blocks{};
  std::size_t held_bytes{};
  std::vector<std::string> notices{};
  std::vector<std::string> warnings{};
};

struct ReplayReport {
  std::string device;
  bool verified{};
  std::vector<TraceResult> traces{};
  Score mean{};                     ///< Geometric, over the traces.
  std::vector<Score> peer_means{};  ///< In the order of each trace's peers.
  std::vector<std::string> idle_files{};
};

/// Throws `BadInput`, `WorkFailed` or the library's `Error`.
[[nodiscard]] ReplayReport replay(const ReplayRequest& request);

}  // namespace forebay::cli
