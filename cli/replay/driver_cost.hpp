#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace forebay::cli {

struct Script;
struct Setting;

/// What a fresh pool asks of the driver in two passes over a trace: a cold one, and then a warm one.
struct DriverCost {
  std::uint64_t cold_calls{};
  std::uint64_t handles{};  ///< Those that the cold pass created.
  /// By step. The last has what follows its mark too, and a trace with no mark is one step.
  std::vector<std::uint64_t> warm_calls{};

  [[nodiscard]] double mean_warm_calls() const;
  [[nodiscard]] std::uint64_t max_warm_calls() const;

  void write_fields(auto& json) const {
    json.field("cold_calls", cold_calls);
    json.field("handles_created", handles);
    json.field("warm_step_calls", warm_calls);
  }
};

/// Nothing if memory runs out in either pass.
[[nodiscard]] std::optional<DriverCost> driver_cost(const Script& script, const Setting& setting);

/// The same under a limit of 1.05 of the peak of live bytes. Nothing if the setting's own limit is lower.
[[nodiscard]] std::optional<DriverCost> driver_cost_near_limit(const Script& script, Setting setting,
                                                               std::uint64_t peak_live_bytes);

}  // namespace forebay::cli
