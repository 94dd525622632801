#pragma once

#include <array>
#include <atomic>
#include <cstddef>

#include "device/timeline.hpp"
#include "pool/backlog.hpp"
#include "pool/slab.hpp"
#include "pool/usage.hpp"

namespace forebay::detail {

/// One thread's free small blocks of one pool. Each class has a list of ready blocks and one list for the
/// stream that it last freed on, so the cache's size does not depend on the number of streams.
///
/// Its thread uses it inside a `ReadSection` while the pool's key matches, or under the pool's lock. Another
/// thread needs the lock, and the caches stopped.
class alignas(cache_line_bytes) ThreadCache {
 public:
  explicit ThreadCache(bool reuses_pending) noexcept;

  /// A block that the timeline's stream may use at once; null if there is none.
  [[nodiscard]] Slot* pop(SizeClass size_class, const Timeline& timeline) noexcept {
    Shelf& shelf = shelves_[size_class];
    if (shelf.ready.head != nullptr) [[likely]]
      return shelf.ready.pop();
    const bool usable =
        shelf.newest.timeline == &timeline && shelf.pending.head != nullptr && reuses_pending_;
    return usable ? shelf.pending.pop() : nullptr;
  }

  /// The list for a block that is freed at `mark`; null if it is full, or another stream's.
  [[nodiscard]] SlotList* list_for(SizeClass size_class, Mark mark) noexcept {
    Shelf& shelf = shelves_[size_class];
    if (mark.sequence <= mark.timeline->completed()) [[likely]] {
      if (shelf.ready.count >= shelf.limit) [[unlikely]]
        return nullptr;
      return &shelf.ready;
    }
    if (shelf.pending.count >= shelf.limit) return nullptr;
    if (shelf.newest.timeline != mark.timeline && shelf.pending.head != nullptr) return nullptr;
    shelf.newest = mark;
    return &shelf.pending;
  }

  // These need the pool's lock.

  /// Makes room, and returns the list for a block that is freed at `mark`.
  SlotList& make_room(SizeClass size_class, Mark mark, Backlog& backlog);
  /// For a class whose ready list is empty.
  void stock_ready(SizeClass size_class, SlotList slots) noexcept { shelves_[size_class].ready = slots; }
  /// For a class whose pending list is empty.
  void stock_pending(SizeClass size_class, SlotList slots, Mark mark) noexcept;
  /// Passes the pending blocks on, to where they can be polled for.
  void spill_pending(Backlog& backlog);
  void spill_pending(SizeClass size_class, Backlog& backlog);
  void spill_all(Backlog& backlog);

  template <class Visit>
  void for_each_list(const Visit& visit) const {
    for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
      visit(size_class, shelves_[size_class].ready);
      visit(size_class, shelves_[size_class].pending);
    }
  }

  ThreadUsage usage;
  /// No other thread has come to the pool, so no free can race with this one's.
  bool alone{};

 private:
  struct alignas(cache_line_bytes) Shelf {
    SlotList ready;
    SlotList pending;
    Mark newest;  // Of the pending frees.
    std::uint32_t limit{};
  };

  const bool reuses_pending_;
  std::array<Shelf, class_count> shelves_{};
};

[[nodiscard]] inline ThreadUsage* usage_of(ThreadCache* cache) noexcept {
  return cache != nullptr ? &cache->usage : nullptr;
}

}  // namespace forebay::detail
