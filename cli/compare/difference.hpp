#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report/summary.hpp"

// Two traces' peaks, side by side.
namespace forebay::cli {

/// What blocks are matched by. It has no line numbers, which any edit shifts.
struct Holding {
  Role role{};
  std::string module{};
  std::string function{};

  auto operator<=>(const Holding&) const = default;
};

/// One trace's peak. It holds nothing of the trace, which can be dropped before the other is read.
struct PeakOf {
  Summary summary;
  std::map<Holding, std::uint64_t> holdings{};
  bool has_modules{};
  std::uint64_t outside_bytes{};
  /// Why the program may need more than this peak; empty if nothing says so.
  std::string doubt{};

  [[nodiscard]] std::uint64_t bytes() const { return summary.peak.live_bytes; }
  /// Later allocations do not show that it recovered: a program also makes them as it unwinds.
  [[nodiscard]] bool ran_out() const { return summary.failure.has_value(); }
};

struct Change {
  Holding what;
  std::uint64_t base{};
  std::uint64_t changed{};

  [[nodiscard]] std::uint64_t size() const { return changed > base ? changed - base : base - changed; }
};

struct Gate {
  enum class Verdict : std::uint8_t { passed, failed, unknown };

  std::uint64_t allowed_bytes{};
  Verdict verdict{};
  std::string sentence{};
};

struct Difference {
  PeakOf base;
  PeakOf changed;
  bool has_roles{};    ///< Both traces have roles.
  bool has_modules{};  ///< Both traces have modules.
  std::vector<Change> roles{};
  std::vector<Change> changes{};  ///< All that differ, the largest first.
  std::vector<std::string> notes{};
  std::optional<Gate> gate{};
};

[[nodiscard]] PeakOf peak_of(const Trace& trace);
[[nodiscard]] Difference difference_between(PeakOf base, PeakOf changed);

}  // namespace forebay::cli
