#pragma once

#include <map>
#include <mutex>
#include <span>

#include "gpu.hpp"

namespace forebay::hip {

/// The device that a location names.
[[nodiscard]] inline Gpu& gpu_at(const hipMemLocation& location, hipError_t status = hipErrorInvalidValue) {
  require(location.type == hipMemLocationTypeDevice, "the location is not a device");
  return gpu_at(location.id, status);
}

/// Checks a list of grants, all of which the caller then applies.
[[nodiscard]] inline std::span<const hipMemAccessDesc> checked_grants(const hipMemAccessDesc* list,
                                                                      std::size_t count,
                                                                      hipError_t bad_device) {
  require(list != nullptr || count == 0, "the list is null");
  require(count <= static_cast<std::size_t>(gpu_count()), "the list has more entries than there are devices",
          bad_device);
  for (const hipMemAccessDesc& grant : std::span{list, count}) {
    static_cast<void>(gpu_at(grant.location, bad_device));
    require(grant.flags == hipMemAccessFlagsProtNone || grant.flags == hipMemAccessFlagsProtRead ||
                grant.flags == hipMemAccessFlagsProtReadWrite,
            "unknown access flags");
  }
  return {list, count};
}

/// What each device may do with a pool or a mapping; at first, nothing. Thread-safe.
class AccessList {
 public:
  void grant(std::span<const hipMemAccessDesc> grants) {
    const std::scoped_lock lock{mutex_};
    for (const hipMemAccessDesc& each : grants) flags_[each.location.id] = each.flags;
  }

  [[nodiscard]] hipMemAccessFlags of(const Gpu& gpu) {
    const std::scoped_lock lock{mutex_};
    return flags_[gpu.ordinal];
  }

  [[nodiscard]] bool any_device_may(hipMemAccessFlags wanted) {
    const std::scoped_lock lock{mutex_};
    unsigned granted = 0;
    for (const auto& entry : flags_) granted |= entry.second;
    return (granted & wanted) == wanted;
  }

 private:
  std::mutex mutex_;
  std::map<int, hipMemAccessFlags> flags_;
};

}  // namespace forebay::hip
