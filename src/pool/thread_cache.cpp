#include "pool/thread_cache.hpp"

#include <utility>

namespace forebay::detail {

ThreadCache::ThreadCache(bool reuses_pending) noexcept {
  for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
    bins_[size_class].info = class_info[size_class];
    bins_[size_class].reuses_pending = reuses_pending;
  }
}

SlotList& ThreadCache::make_room(SizeClass size_class, Mark mark, PendingFrees& pending_frees) {
  for (;;) {
    if (SlotList* list = bins_[size_class].list_for(mark)) return *list;
    if (mark.done()) {
      // Half, so that a thread which hovers at the limit does not take the lock at every call.
      pending_frees.release_slots(size_class,
                                  bins_[size_class].ready.split(class_info[size_class].cache_limit / 2), {});
    } else {
      flush_pending(size_class, pending_frees);
    }
  }
}

void ThreadCache::refill(SizeClass size_class, SlotList slots, Mark mark) noexcept {
  Bin& bin = bins_[size_class];
  SlotList& list = mark.timeline != nullptr ? bin.pending : bin.ready;
  FOREBAY_ASSERT(list.count == 0);
  list = slots;
  if (mark.timeline != nullptr) bin.newest = mark;
}

void ThreadCache::flush_pending(SizeClass size_class, PendingFrees& pending_frees) {
  Bin& bin = bins_[size_class];
  pending_frees.release_slots(size_class, bin.pending, bin.newest);
  bin.pending = {};
}

void ThreadCache::flush_pending(PendingFrees& pending_frees) {
  for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
    if (bins_[size_class].pending.count != 0) flush_pending(size_class, pending_frees);
  }
}

void ThreadCache::flush_all(PendingFrees& pending_frees) {
  flush_pending(pending_frees);
  for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
    pending_frees.release_slots(size_class, std::exchange(bins_[size_class].ready, {}), {});
  }
}

}  // namespace forebay::detail
