#pragma once

#include <cstddef>
#include <cstdint>

#include "base/assert.hpp"
#include "base/bytes.hpp"
#include "base/labels.hpp"
#include "base/relaxed.hpp"
#include "base/span.hpp"

namespace forebay::detail {

class Timeline;

/// A remainder this small could serve nothing until its neighbour is freed, so it goes with the block.
inline constexpr std::size_t min_split_bytes = 4 * kib;

/// A lane holds what was freed on one stream; its id is that stream's `Timeline::index`.
using StreamListId = std::uint32_t;
/// Holds what every stream may take.
inline constexpr StreamListId ready_list = 0;

/// The state of a block that the user has been given, large or small. 0 means that it is not the user's.
using BlockFlags = std::uint8_t;
inline constexpr BlockFlags live_flag = 1;
inline constexpr BlockFlags locked_flag = 2;
inline constexpr BlockFlags freed_flag = 4;   ///< Freed while locked or imported.
inline constexpr BlockFlags shared_flag = 8;  ///< Further streams or processes use it.
inline constexpr BlockFlags owned_flag = 16;  ///< It has an owner, which alone may free it.
/// In checked mode, the flags from this one up are a number n: unless it is 0, the user's bytes start 2^(n-1)
/// guard units into the block. A small block has room for only this one.
inline constexpr BlockFlags guard_flag = 32;

/// Who holds a live block. It shares its place with a link, so a look-up that races with the block's free may
/// read one; the low bit tells them apart.
struct OwnerSlot {
  Address tagged;

  void set(void* owner) noexcept { __atomic_store_n(&tagged, address_of(owner) | 1, __ATOMIC_RELEASE); }
  [[nodiscard]] void* get(BlockFlags flags) const noexcept {
    if ((flags & owned_flag) == 0) return nullptr;
    const Address seen = __atomic_load_n(&tagged, __ATOMIC_ACQUIRE);
    return (seen & 1) != 0 ? pointer_to(seen - 1) : nullptr;
  }
};

/// One piece of an arena, in one cache line. Lookups read the `Relaxed` fields without the pool's lock.
struct alignas(cache_line_bytes) Block {
  enum class State : std::uint8_t {
    taken,  ///< In no list: the user's, a slab, unmerged, parked, or on its way to the driver.
    free,
    hole,  ///< Addresses with no pages behind them.
  };

  Relaxed<Address> address;
  std::size_t bytes;
  // Neighbours by address; null at the ends of a region.
  Block* before;
  Block* after;

  // In each union the first member is a listed block's, and the second a live block's.
  union {
    Relaxed<Block*> next;
    OwnerSlot owner;
  };
  union {
    Relaxed<Block*> previous;
    Relaxed<std::size_t> requested;
    Relaxed<Timeline*> timeline;  ///< Of the free, while it is `QuickLists`.
  };
  union {
    std::uint64_t sequence;
    std::size_t charged;  ///< What it adds to `in_use_bytes`.
  };
  union {
    Relaxed<StreamListId> stream_list;
    Relaxed<LabelId> label;
  };
  std::uint16_t bin;
  State state;
  Relaxed<BlockFlags> flags;

  [[nodiscard]] Address end() const noexcept { return address + bytes; }
  [[nodiscard]] bool is_whole_region() const noexcept { return before == nullptr && after == nullptr; }
};

static_assert(sizeof(Block) == cache_line_bytes);

[[nodiscard]] inline bool is_free(const Block* block) noexcept {
  return block != nullptr && block->state == Block::State::free;
}

}  // namespace forebay::detail
