#include "pool/storage.hpp"

namespace forebay::detail {
namespace {

// Bounded, so that a miss costs the same however many streams have pending frees.
constexpr std::size_t streams_to_check_on_miss = 16;
// Freeing slab metadata needs an RCU grace period, whose cost this many slabs share.
constexpr std::size_t slabs_to_reclaim_at_once = 64;

}  // namespace

void* Storage::take(const Request& request, bool every_stream) {
  ThreadCache* const caller = caches.select(this_thread());
  void* block = nullptr;
  {
    const Locked guard{lock};
    Heap& from = *request.heap;
    if (!from.awake()) from.fail_asleep();
    ThreadCache* const cache = &from == &heap ? caller : nullptr;
    block = from.take(request, cache);
    if (block == nullptr) {
      if (caller != nullptr) caches.usage().report(caller->usage);
      if (request.shortage.small && cache != nullptr) cache->flush_pending(from.pending_frees);
      from.pending_frees.retire(every_stream ? SIZE_MAX : streams_to_check_on_miss);
      if (request.shortage.small) from.pending_frees.release_empty_slabs();
      block = from.take(request, cache);
    }
    if (block != nullptr) {
      caches.usage().add(request.charged, usage_of(caller));
      from.in_use_bytes += request.charged;
    }
    if (from.slabs.released_count() < slabs_to_reclaim_at_once) return block;
  }
  reclaim_slab_metadata();
  return block;
}

void Storage::flush_caches() {
  {
    const StoppedCaches stopped{caches, lock};
    if (closed) return;
    caches.flush_all();
    retire();
  }
  reclaim_slab_metadata();
}

void Storage::retire() {
  if (closed) return;
  for_each_heap([](Heap& each) {
    each.pending_frees.retire();
    each.pending_frees.release_empty_slabs();
  });
}

void Storage::reclaim_slab_metadata() {
  SlabRecords records;
  {
    const Locked guard{lock};
    for_each_heap([&](Heap& each) { each.slabs.take_released(records); });
  }
  if (!records.empty()) rcu_synchronize();
}

bool Storage::poll(const std::vector<Mark>& marks) {
  if (marks.empty()) return false;
  bool progressed = false;
  for (const Mark& each : marks) {
    const Sequence before = each.timeline->completed();
    progressed |= each.timeline->poll(each.sequence, driver_calls) || each.timeline->completed() != before;
  }
  const Locked guard{lock};
  if (closed) return false;
  for_each_heap([&](Heap& each) {
    each.pending_frees.retire(marks);
    each.pending_frees.release_empty_slabs();
  });
  return progressed;
}

std::vector<Mark> Storage::pending_marks() {
  const Locked guard{lock};
  std::vector<Mark> marks;
  if (closed) return marks;
  for_each_heap([&](Heap& each) {
    each.pending_frees.add_next_marks(marks);
    if (!each.last_use.done()) marks.push_back(each.last_use);
  });
  return marks;
}

std::vector<Mark> Storage::all_marks() {
  std::vector<Mark> marks;
  for_each_heap([&](Heap& each) {
    each.pending_frees.add_all_marks(marks);
    if (!each.last_use.done()) marks.push_back(each.last_use);
  });
  return marks;
}

Usage Storage::usage() {
  const Locked guard{lock};
  if (closed) return {};
  Usage usage = caches.total_usage();
  for (const Heap& each : other_heaps) {
    const auto away = static_cast<std::int64_t>(each.away() ? each.in_use_bytes : 0);
    usage.bytes -= std::min(away, usage.bytes);
    usage.peak_bytes -= std::min(away, usage.peak_bytes);
  }
  return usage;
}

Block* Storage::add_region(Heap& owner, RegionKind kind, Span span, bool paged) {
  Arena& arena = owner.arena_of(kind);
  arena.prepare(ready_list);
  regions.add(owner, kind, span.begin, span.bytes(), paged && &owner == &heap).paged = paged;
  return arena.add_region(span.begin, span.bytes());
}

std::unique_ptr<Region> Storage::remove_region(Block* whole) noexcept {
  std::unique_ptr<Region> region = regions.remove(*regions.find(whole->address));
  region->heap().arena_of(region->kind()).remove_region(whole);
  return region;
}

}  // namespace forebay::detail
