#include "replay/simulated_devices.hpp"

#include <forebay/sim.hpp>

#include <algorithm>
#include <bit>

namespace forebay::cli {

const Trace::Facts& recorded_facts(const Trace& trace) {
  const auto lower = [](const Trace::Source& a, const Trace::Source& b) {
    return std::tie(a.chosen, a.peak_live_bytes) < std::tie(b.chosen, b.peak_live_bytes);
  };
  return std::max_element(trace.sources.begin(), trace.sources.end(), lower)->facts;
}

PoolOptions recorded_options(const Trace::Facts& facts) {
  PoolOptions options;
  if (facts.exact != 0) options.strategy = Strategy::exact;
  if (facts.step != 0) options.step = facts.step;
  if (facts.initial != 0) options.initial = facts.initial;
  if (facts.release_threshold != Trace::Facts::unbounded) options.release_threshold = facts.release_threshold;
  return options;
}

Device SimulatedDevices::like(const Trace::Facts& facts) {
  const sim::MemoryModel model{
      .memory = 4 * largest_peak,
      .largest_allocation = facts.largest_allocation,
      .alignment = std::bit_ceil(std::clamp<std::size_t>(facts.alignment, 64, 4096)),
      .virtual_memory = facts.virtual_memory != 0,
      .ordered_by_allocation = facts.virtual_memory == 0 && facts.ordered_by_allocation != 0};
  const std::tuple key{model.largest_allocation, model.alignment, model.virtual_memory,
                       model.ordered_by_allocation};
  if (!devices_.contains(key)) devices_.emplace(key, sim::add_device_like(model));
  return devices_.at(key);
}

}  // namespace forebay::cli
