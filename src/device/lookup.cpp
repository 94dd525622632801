#include "device/lookup.hpp"

#include <forebay/block.hpp>

#include "base/fail.hpp"
#include "device/stream_state.hpp"

namespace forebay {
namespace detail {

void fail_not_in_block(Address address, std::string_view action) {
  if (const DeviceState* device = look_up(address).device) {
    fail(ErrorCode::invalid_argument,
         "cannot {} {:#x}: it is in a pool on {} but in no live block, so it was freed already or lies past "
         "the end of its block",
         action, address, device->name());
  }
  fail(ErrorCode::invalid_argument,
       "cannot {} {:#x}: no pool owns it; pass a pointer into a block that Forebay allocated", action,
       address);
}

std::shared_ptr<BlockKeeper> keeper_of(Address address, std::string_view action) {
  std::shared_ptr<BlockKeeper> keeper;
  {
    const RcuReadLock rcu{this_thread()};
    if (const AddressOwner* owner = owner_of(address)) keeper = owner->keeper();
  }
  if (!keeper) fail_not_in_block(address, action);
  return keeper;
}

}  // namespace detail

using detail::address_of;

std::optional<BlockInfo> find(const void* pointer) {
  // Not `look_up`: the label must be kept within the section, in case the block is being freed.
  const detail::RcuReadLock rcu{detail::this_thread()};
  const detail::AddressOwner* const owner = detail::owner_of(address_of(pointer));
  if (owner == nullptr) return std::nullopt;
  const detail::FoundBlock block = owner->find(address_of(pointer));
  if (block.base == 0) return std::nullopt;
  return BlockInfo{detail::pointer_to(block.base),
                   block.bytes,
                   detail::label_text(block.label),
                   Device{owner->device},
                   owner->memory,
                   block.locked,
                   block.managed};
}

void record_use(const void* pointer, const Stream& stream) {
  if (pointer == nullptr) return;
  detail::keeper_of(address_of(pointer), "record a use of")
      ->record_use(address_of(pointer), detail::state_of(stream));
}

void lock(const void* pointer) {
  if (pointer != nullptr)
    detail::keeper_of(address_of(pointer), "lock")->set_locked(address_of(pointer), true);
}

void unlock(const void* pointer) {
  if (pointer == nullptr) return;
  detail::keeper_of(address_of(pointer), "unlock")->set_locked(address_of(pointer), false);
}

}  // namespace forebay
