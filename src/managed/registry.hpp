#pragma once

#include <forebay/block.hpp>

#include <map>
#include <vector>

#include "base/bytes.hpp"
#include "base/labels.hpp"
#include "device/device_state.hpp"

// The managed allocations that the program has not freed, for listings and traces. Thread-safe.
namespace forebay::detail::paging {

struct Registered {
  Address base{};
  std::size_t bytes{};  ///< As requested.
  LabelId label{};
  DeviceState* device{};
};

using RegisteredByBase = std::map<Address, Registered>;

class RegistryObserver {
 public:
  /// What it throws fails the allocation.
  virtual void before_allocation() = 0;

  // These two are called under the registry's lock, and so in the order of the events. `live` has `block`.
  virtual void on_allocation(const Registered& block, const RegisteredByBase& live) noexcept = 0;
  virtual void on_free(const Registered& block, const RegisteredByBase& live) noexcept = 0;

 protected:
  ~RegistryObserver() = default;
};

/// Call it as the library is loaded. The observer is never destroyed.
void set_registry_observer(RegistryObserver& observer) noexcept;

void register_allocation(const Registered& allocation);
/// Does nothing the second time.
void unregister_allocation(Address base) noexcept;
[[nodiscard]] std::vector<BlockInfo> registered_blocks();

}  // namespace forebay::detail::paging
