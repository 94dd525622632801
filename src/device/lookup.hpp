#pragma once

#include <memory>
#include <string_view>

#include "base/thread_state.hpp"
#include "device/address_map.hpp"

namespace forebay::detail {

struct Lookup {
  FoundBlock block;
  /// Null for memory that Forebay does not track. It is set for a pool's free memory too.
  DeviceState* device{};
  MemoryKind memory{};
};

[[nodiscard]] inline Lookup look_up(Address address) noexcept {
  const RcuReadLock rcu{this_thread()};
  const AddressOwner* owner = owner_of(address);
  return owner == nullptr ? Lookup{} : Lookup{owner->find(address), &owner->device, owner->memory};
}

[[nodiscard]] inline const char* sleeping_group_at(Address address) noexcept {
  const RcuReadLock rcu{this_thread()};
  const AddressOwner* owner = owner_of_whole_page(address);
  return owner == nullptr ? nullptr : owner->sleeping_group();
}

/// Throws `Error` saying why no live block holds the address. `action` completes "cannot ... 0x1234".
[[noreturn]] void fail_not_in_block(Address address, std::string_view action);

/// Throws as above for an address that has no keeper.
[[nodiscard]] std::shared_ptr<BlockKeeper> keeper_of(Address address, std::string_view action);

}  // namespace forebay::detail
