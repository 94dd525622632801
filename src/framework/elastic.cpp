// A framework's side of groups, spilling and sharing.
#include "framework/pool_allocator.hpp"
#include "pool/group_state.hpp"

namespace forebay::detail::framework {

void PoolAllocator::choose_group(std::size_t bytes, Home& home, const Call& call, Destination& destination) {
  const bool grouped = destination.pool ? destination.group != nullptr : this_thread().group != nullptr;
  if (!grouped) return;
  if (call.is_frameworks_own != nullptr && call.is_frameworks_own(call.caller, bytes)) {
    if (destination.pool) destination = pools_->awake_destination_in(destination.pool, home);
  } else if (!destination.pool) {
    destination.group = shared_->current_group();
  }
}

Heap* PoolAllocator::heap_of(const Destination& destination) {
  if (destination.heap) return &destination.heap->heap();
  return destination.group != nullptr ? &destination.group->heap() : nullptr;
}

void PoolAllocator::set_miss_handler(void (*handler)()) {
  pool_.frameworks_miss_handler = handler;
  if (on_miss_.exchange(handler) != handler) share_pool();
}

void* PoolAllocator::take_sparingly(std::size_t bytes, Home& home, Destination& destination) {
  if (const auto on_miss = on_miss_.load(); on_miss != nullptr && !pool_.device().capturing()) {
    Heap* const heap = heap_of(destination);
    // In checked mode this step is skipped, since the block would have no guards.
    if (pool_.checking() == nullptr) {
      if (void* block =
              pool_.take_cached(bytes, stream_of(home), heap != nullptr ? *heap : pool_.storage().heap))
        return block;
    }
    on_miss();
  }
  if (pool_.supply().pages.spill_limit() == 0) return take(bytes, home, destination, nullptr);
  try {
    const SpillDeferral deferral{[this] { return pools_->has_reserves(); }};
    return take(bytes, home, destination, nullptr);
  } catch (const SpillDeferral::Deferred&) {
    const bool ended = pools_->end_failed_routes();
    void* const lent = settle_released(true) || ended ? nullptr : borrow(bytes, home, destination);
    return lent != nullptr ? lent : take(bytes, home, destination, nullptr);
  }
}

// A group's block must sleep with it, so it borrows nothing.
void* PoolAllocator::borrow(std::size_t bytes, Home& home, Destination& destination) {
  if (destination.pool || destination.group != nullptr) return nullptr;
  for (Destination& lender : pools_->lenders_for(home)) {
    if (void* block = pool_.take_cached(bytes, stream_of(home), lender.heap->heap())) {
      destination = std::move(lender);
      return block;
    }
  }
  return nullptr;
}

std::size_t PoolAllocator::allocated_on_device() {
  Storage& storage = pool_.storage();
  const std::size_t allocated = ledger_.allocated();
  std::size_t away = 0;
  const Locked guard{storage.lock};
  for (const Heap& each : storage.other_heaps) away += each.away() ? each.in_use_bytes : 0;
  return allocated - std::min(allocated, away);
}

bool PoolAllocator::may_pass(std::size_t limit, const Destination& destination) {
  if (const Heap* const heap = heap_of(destination); heap != nullptr && is_on_host(heap->pages)) return true;
  // Spilled memory does not count towards the limit, and the pool's ceiling enforces the limit on the rest.
  const PageTable& pages = pool_.supply().pages;
  return pages.spill_limit() != 0 && pages.limit() <= limit;
}

}  // namespace forebay::detail::framework
