#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

// What a trace's `fact` rows say about a pool. All inline, so the command reads what the library writes.
namespace forebay::detail::trace_format {

/// docs/recording.md describes each. A switch is 0 or 1.
struct Facts {
  static constexpr std::uint64_t unbounded = UINT64_MAX;

  std::uint64_t virtual_memory = 1;
  std::uint64_t ordered_by_allocation = 0;
  std::uint64_t alignment = 256;
  std::uint64_t largest_allocation = unbounded;
  std::uint64_t exact = 0;
  std::uint64_t step = 0;
  std::uint64_t initial = 0;
  std::uint64_t release_threshold = unbounded;
  std::uint64_t graphs = 0;
  std::uint64_t padded = 0;
  std::uint64_t resident = 0;
  std::uint64_t earlier_memory_unknown = 0;
  std::uint64_t events_missing = 0;
  std::uint64_t amd_gpu = 0;
  std::uint64_t order_unknown = 0;
  std::uint64_t roles_inferred = 0;
  std::uint64_t ranks = 0;
};

inline constexpr std::array<std::pair<std::string_view, std::uint64_t Facts::*>, 17> fact_names{{
    {"virtual_memory", &Facts::virtual_memory},
    {"ordered_by_allocation", &Facts::ordered_by_allocation},
    {"alignment", &Facts::alignment},
    {"largest_allocation", &Facts::largest_allocation},
    {"exact", &Facts::exact},
    {"step", &Facts::step},
    {"initial", &Facts::initial},
    {"release_threshold", &Facts::release_threshold},
    {"graphs", &Facts::graphs},
    {"padded", &Facts::padded},
    {"resident", &Facts::resident},
    {"earlier_memory_unknown", &Facts::earlier_memory_unknown},
    {"events_missing", &Facts::events_missing},
    {"amd_gpu", &Facts::amd_gpu},
    {"order_unknown", &Facts::order_unknown},
    {"roles_inferred", &Facts::roles_inferred},
    {"ranks", &Facts::ranks},
}};

/// What a device's name stands for where no row says otherwise. This is part of the format.
[[nodiscard]] inline Facts usual_facts(std::string_view device) noexcept {
  if (device == "host") return {.alignment = 64};
  if (device.starts_with("cuda:")) return {.alignment = 512};
  if (device.starts_with("opencl:")) return {.virtual_memory = 0, .ordered_by_allocation = 1};
  return {};
}

/// Calls `visit(name, value)` for each fact that needs a row.
template <class Visit>
void for_each_unusual(const Facts& facts, std::string_view device, const Visit& visit) {
  const Facts usual = usual_facts(device);
  for (const auto& [name, member] : fact_names) {
    if (facts.*member != usual.*member) visit(name, facts.*member);
  }
}

}  // namespace forebay::detail::trace_format
