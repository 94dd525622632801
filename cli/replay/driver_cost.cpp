#include "replay/driver_cost.hpp"

#include <algorithm>
#include <numeric>

#include "replay/fit.hpp"

namespace forebay::cli {
namespace {

DriverCost count_two_passes(const Script& script, const Rig& rig) {
  rig.run(script);
  DriverCost cost{rig.pool().stats().driver_calls, rig.pool().page_stats().handles_created};

  std::vector<void*> slots(script.slots);
  std::size_t played = 0;
  std::uint64_t counted = cost.cold_calls;
  const auto play_until = [&](std::size_t end) {
    play_with_uses(std::span{script.calls}.subspan(played, end - played), slots.data(), rig.allocator());
    played = end;
    counted += cost.warm_calls.emplace_back(rig.pool().stats().driver_calls - counted);
  };
  for (std::size_t step = 1; step < script.step_ends.size(); ++step) play_until(script.step_ends[step - 1]);
  play_until(script.calls.size());
  return cost;
}

}  // namespace

double DriverCost::mean_warm_calls() const {
  return static_cast<double>(std::reduce(warm_calls.begin(), warm_calls.end())) /
         static_cast<double>(warm_calls.size());
}

std::uint64_t DriverCost::max_warm_calls() const {
  return std::ranges::max(warm_calls);
}

std::optional<DriverCost> driver_cost(const Script& script, const Setting& setting) {
  std::optional<DriverCost> cost;
  has_room([&] { cost = count_two_passes(script, Rig{setting, script.streams}); });
  return cost;
}

std::optional<DriverCost> driver_cost_near_limit(const Script& script, Setting setting,
                                                 std::uint64_t peak_live_bytes) {
  const std::size_t limit = peak_live_bytes + peak_live_bytes / 20;
  if (limit == 0 || Pool{setting.device, setting.options}.limit().value_or(limit) < limit)
    return std::nullopt;
  setting.options.limit = limit;
  return driver_cost(script, setting);
}

}  // namespace forebay::cli
