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
  explicit ThreadCache(bool reuses_pending) noexcept : reuses_pending_{reuses_pending} {}

  /// A block that the timeline's stream may use at once; null if there is none.
  [[nodiscard]] Slot* pop(SizeClass size_class, const Timeline& timeline) noexcept {
    if (SlotList& ready = ready_[size_class]; ready.count != 0) return ready.pop();
    Pending& pending = pending_[size_class];
    const bool usable = pending.mark.timeline == &timeline && pending.slots.count != 0 && reuses_pending_;
    return usable ? pending.slots.pop() : nullptr;
  }

  /// The list for a block that is freed at `mark`; null if it is full, or another stream's.
  [[nodiscard]] SlotList* list_for(SizeClass size_class, Mark mark) noexcept {
    const std::uint32_t limit = class_info[size_class].cache_limit;
    if (mark.sequence <= mark.timeline->completed()) {
      return ready_[size_class].count < limit ? &ready_[size_class] : nullptr;
    }
    Pending& pending = pending_[size_class];
    if (pending.slots.count != 0 &&
        (pending.mark.timeline != mark.timeline || pending.slots.count >= limit)) {
      return nullptr;
    }
    pending.mark = mark;
    return &pending.slots;
  }

  // These need the pool's lock.

  /// Makes room, and returns the list for a block that is freed at `mark`.
  SlotList& make_room(SizeClass size_class, Mark mark, Backlog& backlog);
  /// For a class whose ready list is empty.
  void stock_ready(SizeClass size_class, SlotList slots) noexcept { ready_[size_class] = slots; }
  void stock_pending(SizeClass size_class, SlotList slots, Mark mark, Backlog& backlog);
  /// Passes the pending blocks on, to where they can be polled for.
  void spill_pending(Backlog& backlog);
  void spill_all(Backlog& backlog);

  template <class Visit>
  void for_each_list(const Visit& visit) const {
    for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
      visit(size_class, ready_[size_class]);
      visit(size_class, pending_[size_class].slots);
    }
  }

  Usage usage;

 private:
  struct Pending {
    SlotList slots;
    Mark mark;  // The newest of their frees.
  };

  void spill_pending(SizeClass size_class, Backlog& backlog);

  const bool reuses_pending_;
  std::array<SlotList, class_count> ready_{};
  std::array<Pending, class_count> pending_{};
};

}  // namespace forebay::detail
