#pragma once

#include "device/stream_state.hpp"
#include "pool/pending_frees.hpp"
#include "pool/thread_cache.hpp"

namespace forebay::detail {

class GroupState;

/// One allocation, rounded and classified.
struct Request {
  Heap* heap{};
  std::size_t requested{};
  std::size_t charged{};
  std::size_t alignment{};
  LabelId label{};
  Position position{};
  Shortage shortage{};
  BlockFlags guard_flags{};
};

/// A set of whole pages or segments, with their arenas, slabs and pending frees. It knows nothing of drivers.
/// The pool's lock guards it.
class Heap : public Arenas {
 public:
  using Arenas::Arenas;

  /// Null if it holds nothing that the request's stream may use. `cache` may be null.
  [[nodiscard]] void* take(const Request& request, ThreadCache* cache);
  /// Null unless the stream may use all that the block would cover.
  [[nodiscard]] void* take_at(Address address, const Request& request);
  /// Frees a block that has been withdrawn from its region's table. It remains the caller's if this throws.
  void release(const Freed& freed, Mark mark, ThreadCache* cache);

  [[nodiscard]] bool may_lose_memory() const noexcept { return !pinned && last_use.done() && awake(); }

  PendingFrees pending_frees{*this};
  /// One stream alone allocates in it, so a free need not wait for that stream.
  bool exclusive{};
  /// The work that may still use the free blocks of a heap that was pinned.
  Mark last_use;
  /// Opaque data of the heap's creator, for a `PageListener`.
  std::shared_ptr<const void> tag;
  /// Nothing more will be allocated in it, so it is destroyed with its last region.
  bool retired{};

  /// Whether its blocks take none of the device's memory now.
  [[nodiscard]] bool away() const noexcept { return is_on_host(pages) || !awake(); }
  /// False where checked mode would read guards that a graph may overwrite, or that may be asleep.
  [[nodiscard]] bool checkable() const noexcept { return !pinned && !group; }
  [[noreturn]] void fail_asleep() const;

  // These two are set before its first allocation.
  PageKind pages{};
  std::shared_ptr<GroupState> group;
  /// Where its requests spill to; null until one has.
  Heap* overflow{};
  /// Not maintained for the default heap, since that would slow its fast paths.
  std::size_t in_use_bytes{};

 private:
  void* take_small(const Request& request, ThreadCache* cache);
  SlotList take_from_slabs(const Request& request, std::uint32_t most);
  void* hand_out(Block* block, const Request& request) const noexcept;
};

/// Marks a slot as allocated, and returns its address.
inline void* occupy(Slot& slot, SlotWord word) noexcept {
  const Address address = slot.address();
  FOREBAY_ASSERT(SlotWord{address}.flags() == 0);
  slot.word.store(word.bits, std::memory_order_release);
  return pointer_to(address);
}

/// Marks a taken block as allocated, and returns its address.
inline void* occupy(Block& block, std::size_t requested, std::size_t charged, LabelId label) noexcept {
  FOREBAY_ASSERT(block.state == Block::State::taken && block.flags == 0 && charged <= block.bytes);
  block.requested = requested;
  block.charged = charged;
  block.label = label;
  block.flags = live_flag;
  return pointer_to(block.address);
}

}  // namespace forebay::detail
