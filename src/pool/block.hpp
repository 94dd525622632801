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

/// A block is not split if the remainder would be smaller than this, since no large request could use it.
inline constexpr std::size_t min_split_bytes = 4 * kib;

/// Names a per-stream free list, which holds the blocks that were freed on one stream. It is that stream's
/// `Timeline::index`.
using StreamListId = std::uint32_t;
/// The list of *ready* blocks: no queued work uses them, so any stream may take them.
inline constexpr StreamListId ready_list = 0;

/// The state of an allocated block, large or small. It is 0 for a block that is not allocated.
using BlockFlags = std::uint8_t;
inline constexpr BlockFlags live_flag = 1;
inline constexpr BlockFlags locked_flag = 2;
inline constexpr BlockFlags freed_flag = 4;   ///< Freed while locked or imported.
inline constexpr BlockFlags shared_flag = 8;  ///< Other streams or processes use it.
inline constexpr BlockFlags owned_flag = 16;  ///< It has an owner, which alone may free it.
/// In checked mode, the bits from this one up hold a number n. Unless n is 0, the user's bytes start 2^(n-1)
/// guard units into the block. A small block has room for only this one bit.
inline constexpr BlockFlags guard_flag = 32;

/// The owner of a live block. It shares storage with a free-list link, so a lookup that races with the
/// block's free may read a link. The low bit tells the two apart.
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
    taken,  ///< In no arena list: live, a slab, in a quick list, a cross-stream free, or being unmapped.
    free,
    hole,  ///< Reserved virtual addresses with no physical memory mapped.
  };

  Relaxed<Address> address;
  std::size_t bytes;
  // Neighbours by address; null at the ends of a region.
  Block* before;
  Block* after;

  // In each union, the first member is valid while the block is in a list, and the second while it is live.
  union {
    Relaxed<Block*> next;
    OwnerSlot owner;
  };
  union {
    Relaxed<Block*> previous;
    Relaxed<std::size_t> requested;
    Relaxed<Timeline*> timeline;  ///< The freeing stream's, while the block is in a quick list.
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
