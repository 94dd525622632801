#pragma once

#include <array>
#include <atomic>
#include <cstddef>

#include "device/timeline.hpp"
#include "pool/pending_frees.hpp"
#include "pool/slab.hpp"
#include "pool/usage.hpp"

namespace forebay::detail {

/// One thread's free small blocks of one pool. Each class has a list of ready blocks and one list for the
/// stream that it last freed on, so the cache's size does not depend on the number of streams.
///
/// Its thread uses it under an `RcuReadLock` while the pool's key matches, or under the pool's lock. Any
/// other thread must hold the lock and have stopped the caches.
class alignas(cache_line_bytes) ThreadCache {
 public:
  explicit ThreadCache(bool reuses_pending) noexcept;

  struct alignas(cache_line_bytes) Bin {
    SlotList ready;
    SlotList pending;
    Mark newest;       ///< The latest of the pending frees.
    ClassInfo info{};  ///< Copied here, so that a free reads one cache line.
    bool reuses_pending{};

    /// The list for a block that is freed at `mark`; null if it is full, or another stream's.
    [[nodiscard, gnu::always_inline]] SlotList* list_for(Mark mark) noexcept {
      if (mark.sequence <= mark.timeline->completed()) [[likely]] {
        if (ready.count >= info.cache_limit) [[unlikely]]
          return nullptr;
        return &ready;
      }
      if (newest.timeline != mark.timeline) [[unlikely]] {
        if (pending.head != nullptr) return nullptr;
        newest.timeline = mark.timeline;
      }
      newest.sequence = mark.sequence;
      if (pending.count >= info.cache_limit) [[unlikely]]
        return nullptr;
      return &pending;
    }

    /// A block that the timeline's stream may use at once; null if there is none.
    [[nodiscard, gnu::always_inline]] Slot* pop(const Timeline* timeline) noexcept {
      if (ready.head != nullptr) [[likely]]
        return ready.pop();
      if (newest.timeline != timeline || pending.head == nullptr || !reuses_pending) [[unlikely]]
        return nullptr;
      return pending.pop();
    }
  };

  [[nodiscard]] Bin& bin(SizeClass size_class) noexcept {
    Bin* bin = &bins_[size_class];
    asm("" : "+r"(bin));  // Otherwise GCC also keeps both terms of that address in registers.
    return *bin;
  }

  // These need the pool's lock.

  /// Makes room, and returns the list for a block that is freed at `mark`.
  SlotList& make_room(SizeClass size_class, Mark mark, PendingFrees& pending_frees);
  /// Fills the ready list, or with a mark the pending one, which must be empty.
  void refill(SizeClass size_class, SlotList slots, Mark mark) noexcept;
  /// Moves the pending blocks to the shared per-stream lists, where their streams can be polled.
  void flush_pending(PendingFrees& pending_frees);
  void flush_pending(SizeClass size_class, PendingFrees& pending_frees);
  void flush_all(PendingFrees& pending_frees);

  template <class Visit>
  void for_each_list(const Visit& visit) const {
    for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
      visit(size_class, bins_[size_class].ready);
      visit(size_class, bins_[size_class].pending);
    }
  }

 private:
  // The first member, so that a bin's address takes one addition.
  std::array<Bin, class_count> bins_{};
  static_assert(sizeof(Bin) == cache_line_bytes);

 public:
  ThreadUsage usage;
  /// No other thread has used the pool, so no free can race with this thread's. See `ThreadCaches`.
  bool biased{};
};

[[nodiscard]] inline ThreadUsage* usage_of(ThreadCache* cache) noexcept {
  return cache != nullptr ? &cache->usage : nullptr;
}

}  // namespace forebay::detail
