#include "pool/thread_cache.hpp"

#include <utility>

namespace forebay::detail {

SlotList& ThreadCache::make_room(SizeClass size_class, Mark mark, Backlog& backlog) {
  for (;;) {
    if (SlotList* list = list_for(size_class, mark)) return *list;
    if (mark.done()) {
      // Half, so that a thread which hovers at the limit does not take the lock at every call.
      backlog.release_slots(size_class, ready_[size_class].split(class_info[size_class].cache_limit / 2), {});
    } else {
      spill_pending(size_class, backlog);
    }
  }
}

void ThreadCache::stock_pending(SizeClass size_class, SlotList slots, Mark mark, Backlog& backlog) {
  const Pending displaced = std::exchange(pending_[size_class], {slots, mark});
  backlog.release_slots(size_class, displaced.slots, displaced.mark);
}

void ThreadCache::spill_pending(SizeClass size_class, Backlog& backlog) {
  Pending& pending = pending_[size_class];
  backlog.release_slots(size_class, pending.slots, pending.mark);
  pending.slots = {};
}

void ThreadCache::spill_pending(Backlog& backlog) {
  for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
    if (pending_[size_class].slots.count != 0) spill_pending(size_class, backlog);
  }
}

void ThreadCache::spill_all(Backlog& backlog) {
  spill_pending(backlog);
  for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
    backlog.release_slots(size_class, std::exchange(ready_[size_class], {}), {});
  }
}

}  // namespace forebay::detail
