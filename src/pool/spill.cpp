#include "pool/spill.hpp"

#include <forebay/size.hpp>

#include <algorithm>

#include "device/deferred.hpp"
#include "pool/recovery.hpp"

namespace forebay::detail {

void Spill::set_limit(std::size_t bytes) {
  if (bytes != 0) {
    if (bytes < page_bytes) {
      fail(ErrorCode::invalid_argument,
           "a spill of {} is too small to hold a block: give 0, or at least 2 MiB, one page",
           format_size(bytes));
    }
    check_pages(pool_.device(), pool_.settings(), PageKind::spilled, "spill to the host");
  }
  pool_.supply().pages.set_spill_limit(bytes);
}

// A pinned heap does not spill: every launch of its graph would be slow, for as long as the graph lives.
Heap* Spill::heap_for(Heap& heap) {
  if (pool_.supply().pages.spill_limit() == 0) return nullptr;
  Storage& storage = pool_.storage();
  const Locked guard{storage.lock};
  if (heap.pinned || heap.retired || is_on_host(heap.pages)) return nullptr;
  if (heap.overflow == nullptr) {
    heap.overflow = &storage.other_heaps.emplace_back(heap.traits, storage.regions);
    heap.overflow->pages = PageKind::spilled;
    heap.overflow->group = heap.group;
    heap.overflow->sleep_state = SleepState{heap.sleep_state};
  }
  return heap.overflow;
}

void Spill::announce(const Request& request) noexcept {
  const std::string_view label = peek_label(request.label);
  if (Storage& storage = pool_.storage(); storage.observer) {
    const Locked guard{storage.lock};
    storage.observer->on_elastic("spill", request.requested, label);
  }
  if (count_++ != 0) return;
  succeeds([&] {
    warn(text(
        "{} had no room for {} ({} bytes) {}, which spilled to the host's memory. Work on spilled blocks is "
        "slower; later spills are only counted",
        pool_.device().name(), format_size(request.requested), request.requested,
        label.empty() ? "with no label" : text("labelled \"{}\"", label)));
  });
}

std::vector<Mark> Spill::pending_marks() {
  std::vector<Mark> marks;
  Storage& storage = pool_.storage();
  const Locked guard{storage.lock};
  for (Heap& each : storage.other_heaps) {
    if (each.pages == PageKind::spilled && !storage.closed) each.pending_frees.add_next_marks(marks);
  }
  return marks;
}

// With the page table's mutex.
void Spill::release_idle_pages() {
  Storage& storage = pool_.storage();
  {
    const Locked guard{storage.lock};
    if (storage.closed) return;
    storage.retire();
  }
  pool_.supply().release_host_pages(true);
}

void Spill::release_now() {
  for (const Mark& each : pending_marks()) each.timeline->wait(each.sequence, pool_.storage().driver_calls);
  const Locked supplying{pool_.supply().pages.mutex};
  release_idle_pages();
}

bool Spill::try_release() noexcept {
  if (pool_.device().lost_in_fork()) return true;
  if (in_stream_callback() || pool_.device().capturing()) return false;
  bool finished = false;
  // A persistent driver failure is reported by the next `collect`.
  return !succeeds_with_retries([&]() FOREBAY_NO_ANALYSIS {
    const std::vector<Mark> marks = pending_marks();
    pool_.storage().poll(marks);
    const bool complete =
        std::all_of(marks.begin(), marks.end(), [](const Mark& each) { return each.done(); });
    // A free never waits for another thread's driver call.
    Mutex& mutex = pool_.supply().pages.mutex;
    if (!mutex.try_lock()) return;
    const Locked supplying{mutex, std::adopt_lock};
    release_idle_pages();
    finished = complete;
  }) || finished;
}

void Spill::release_soon() noexcept {
  due_ = false;
  if (try_release() || queued_.exchange(true)) return;
  const auto again = [record = pool_.weak_from_this()] {
    const std::shared_ptr<PoolState> pool = record.lock();
    if (!pool) return true;
    Spill& spill = pool->spill();
    // From here on a free queues a task of its own, which then takes this one's place.
    spill.queued_ = false;
    return spill.try_release() || spill.queued_.exchange(true);
  };
  if (!succeeds([&] { defer_until(again); })) queued_ = false;
}

void* Recovery::spill() {
  Heap* const overflow =
      refusal_ == Supplied::no_addresses ? nullptr : pool_.spill().heap_for(*request_.heap);
  if (overflow == nullptr) return nullptr;
  const ThreadState& thread = this_thread();
  if (thread.spill_deferral != nullptr && !thread.in_handler && thread.spill_deferral->has_other_means())
    throw SpillDeferral::Deferred{};
  Heap* const asked = std::exchange(request_.heap, overflow);
  const Supplied refusal = refusal_;
  void* const block = take_spilled();
  spill_refusal_ = std::exchange(refusal_, refusal);
  request_.heap = asked;
  if (block != nullptr) pool_.spill().announce(request_);
  return block;
}

void* Recovery::take_spilled() {
  if (void* block = storage_.take(request_, true)) return block;
  if (void* block = grow(Moves::none)) return block;
  if (in_stream_callback() || !is_outside_captures()) return nullptr;
  pool_.spill().release_now();
  if (void* block = storage_.take(request_, true)) return block;
  return grow(Moves::none);
}

}  // namespace forebay::detail
