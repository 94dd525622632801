#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <vector>

#include "base/locked.hpp"
#include "pool/heap.hpp"
#include "pool/observer.hpp"
#include "pool/thread_caches.hpp"

namespace forebay::detail {

/// A pool's heaps, the threads' caches in front of the default one, and their lock. It serves requests from
/// what it holds, and neither takes memory from a driver nor gives any back.
struct Storage {
  Storage(DeviceState& on, const Settings& fixed) : device{on}, settings{fixed} {}

  /// Null if the request's heap cannot serve it. `every_stream` looks for finished frees on all streams.
  [[nodiscard]] void* take(const Request& request, bool every_stream = false) FOREBAY_EXCLUDES(lock);
  /// Returns to the arenas all that is cached and known to be complete.
  void flush_caches() FOREBAY_EXCLUDES(lock);
  /// Like `flush_caches`, but leaves the thread caches alone.
  void retire() FOREBAY_REQUIRES(lock);
  /// Polls each mark, and moves the frees that are complete to the ready lists. Returns true if any made
  /// progress.
  bool poll(const std::vector<Mark>& marks) FOREBAY_EXCLUDES(lock);
  /// The unfinished work that frees wait for, as far as it can be waited for.
  [[nodiscard]] std::vector<Mark> pending_marks() FOREBAY_EXCLUDES(lock);
  /// Like `pending_marks`, but includes graphs' work.
  [[nodiscard]] std::vector<Mark> all_marks() FOREBAY_REQUIRES(lock);
  /// The usage of the blocks that occupy device memory.
  [[nodiscard]] Usage usage() FOREBAY_EXCLUDES(lock);

  /// Adds a reservation or a segment to both `regions` and its arena, or to neither. Returns it as one taken
  /// block.
  [[nodiscard]] Block* add_region(Heap& owner, RegionKind kind, Span span, bool paged) FOREBAY_REQUIRES(lock);
  /// Undoes `add_region`. The result must be kept until an RCU grace period has passed.
  [[nodiscard]] std::unique_ptr<Region> remove_region(Block* whole) noexcept FOREBAY_REQUIRES(lock);

  template <class Visit>
  void for_each_heap(const Visit& visit) FOREBAY_REQUIRES(lock) {
    visit(heap);
    for (Heap& each : other_heaps) visit(each);
  }

  template <class Predicate>
  [[nodiscard]] bool has_heap(const Predicate& holds) FOREBAY_EXCLUDES(lock) {
    const Locked guard{lock};
    return std::any_of(other_heaps.begin(), other_heaps.end(), holds);
  }

  // The fast path reads these, so they stay off the lock's cache line.
  DeviceState& device;
  const Settings settings;
  Regions regions{device, settings.memory};

  /// Never held across a driver call.
  PoolLock lock;
  Heap heap FOREBAY_GUARDED_BY(lock){settings.traits, regions};
  std::list<Heap> other_heaps FOREBAY_GUARDED_BY(lock);
  ThreadCaches caches{lock, heap.pending_frees, settings};
  /// The last handle has gone, and the heaps are never used again.
  bool closed FOREBAY_GUARDED_BY(lock){};
  /// Called under the lock.
  ObserverSlot observer;
  CallCounter driver_calls{};

 private:
  void reclaim_slab_metadata() FOREBAY_EXCLUDES(lock);
};

}  // namespace forebay::detail
