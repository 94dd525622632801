#include "managed/attribute_map.hpp"

#include <functional>
#include <string>

namespace forebay::detail::paging {
namespace {

void apply(PageAttributes& page, Advice advice, DeviceState* device) {
  switch (advice) {
    case Advice::set_read_mostly:
    case Advice::unset_read_mostly:
      page.read_mostly = advice == Advice::set_read_mostly;
      break;
    case Advice::set_coarse_grain:
    case Advice::unset_coarse_grain:
      page.coarse = advice == Advice::set_coarse_grain;
      break;
    case Advice::set_preferred_location:
    case Advice::unset_preferred_location:
      page.preferred = advice == Advice::set_preferred_location ? device : nullptr;
      break;
    case Advice::set_accessed_by:
      if (auto& set = page.accessed_by; !page.is_accessed_by(*device)) {
        set.insert(std::lower_bound(set.begin(), set.end(), device, std::less{}), device);
      }
      break;
    case Advice::unset_accessed_by:
      std::erase(page.accessed_by, device);
      break;
  }
}

std::optional<Device> device_if_any(DeviceState* device) {
  return device != nullptr ? std::optional{Device{*device}} : std::nullopt;
}

}  // namespace

std::int32_t id_of(const Device& device) {
  const std::size_t colon = device.name().find(':');
  return colon == std::string::npos ? managed::host_id : std::stoi(device.name().substr(colon + 1));
}

void sort_for_answer(std::vector<Device>& devices) {
  std::sort(devices.begin(), devices.end(), [](const Device& first, const Device& second) {
    return static_cast<std::uint32_t>(id_of(first)) < static_cast<std::uint32_t>(id_of(second));
  });
}

void AttributeMap::advise(Span span, Advice advice, DeviceState* device) {
  const std::lock_guard guard{mutex_};
  runs_.update(span, [&](PageAttributes& page) { apply(page, advice, device); });
}

void AttributeMap::note_prefetch(Span span, DeviceState& target) {
  const std::lock_guard guard{mutex_};
  runs_.update(span, [&](PageAttributes& page) { page.last_prefetch = &target; });
}

AttributeMap::Run AttributeMap::at(std::size_t offset) const {
  const std::lock_guard guard{mutex_};
  return runs_.at(offset);
}

std::vector<AttributeMap::Run> AttributeMap::in(Span span) const {
  const std::lock_guard guard{mutex_};
  return runs_.in(span);
}

managed::Attributes AttributeMap::common_to(Span span) const {
  const std::vector<Run> runs = in(span);
  PageAttributes common = runs.front().value;
  auto coherency = common.coarse ? managed::Coherency::coarse : managed::Coherency::fine;
  for (const Run& run : runs) {
    const PageAttributes& page = run.value;
    common.read_mostly = common.read_mostly && page.read_mostly;
    if (page.preferred != common.preferred) common.preferred = nullptr;
    if (page.last_prefetch != common.last_prefetch) common.last_prefetch = nullptr;
    if (page.coarse != common.coarse) coherency = managed::Coherency::mixed;
    std::erase_if(common.accessed_by, [&](const DeviceState* each) { return !page.is_accessed_by(*each); });
  }
  managed::Attributes answer{common.read_mostly,
                             device_if_any(common.preferred),
                             {},
                             device_if_any(common.last_prefetch),
                             coherency};
  for (DeviceState* each : common.accessed_by) answer.accessed_by.emplace_back(*each);
  sort_for_answer(answer.accessed_by);
  return answer;
}

}  // namespace forebay::detail::paging
