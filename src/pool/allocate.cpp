// The slow path of an allocation.
#include <forebay/size.hpp>

#include <algorithm>
#include <bit>

#include "base/fail.hpp"
#include "pool/recovery.hpp"

namespace forebay::detail {

Request PoolState::prepare(std::size_t bytes, std::size_t alignment, StreamState& stream, Heap* heap) {
  const Settings& fixed = settings();
  const std::size_t step = step_.load(std::memory_order_relaxed);
  Request request{.heap = heap != nullptr ? heap : &storage_.heap,
                  .requested = bytes,
                  .label = this_thread_or_throw().label};
  stream.device().require_present("allocate with a stream");
  if (storage_.observer) {
    const Locked guard{storage_.lock};
    storage_.observer->before_change();
  }
  request.position = stream.position(storage_.driver_calls);
  const std::size_t on_host = is_on_host(request.heap->pages) ? SIZE_MAX : supply_.pages.spill_limit();
  const std::size_t largest = std::max(fixed.largest_block, std::min(on_host, block_size_bound / 4));
  if (bytes <= largest) {
    const std::size_t rounded =
        std::has_single_bit(step) ? align_up(bytes, step) : (bytes + step - 1) / step * step;
    request.charged = align_up(rounded, fixed.traits.alignment);
  }
  if (request.charged == 0 || request.charged > largest) {
    fail_out_of_memory(request, text("no block there can be larger than {}", format_size(largest)),
                       "check how the size was computed, or split the request");
  }
  request.alignment = std::max(alignment, fixed.traits.alignment);
  request.shortage = shortage_for(request.charged, request);
  return request;
}

Shortage PoolState::shortage_for(std::size_t bytes, const Request& request) const noexcept {
  const Traits& traits = settings().traits;
  const Timeline& timeline = *request.position.timeline;
  // Checked mode writes guards at once, while a stream-affine caller may wait for the block's last reader
  // only later. So it may take only ready blocks.
  const StreamListId stream_list =
      traits.cpu_written || (checking_ && timeline.affine()) ? ready_list : timeline.index();
  const std::size_t slot_bytes = align_up(bytes, request.alignment);
  if (traits.exact) return {{bytes, request.alignment, stream_list}};
  if (slot_bytes <= largest_small_bytes && request.alignment <= slab_alignment) {
    return {{slab_bytes, slab_alignment, stream_list}, true, class_of(slot_bytes)};
  }
  return {{std::max(bytes, largest_small_bytes), request.alignment, stream_list}};
}

void* PoolState::allocate(std::size_t bytes, std::size_t alignment, StreamState& stream, Heap* heap) {
  if (!std::has_single_bit(alignment) || alignment > gib) {
    fail(ErrorCode::invalid_argument,
         "cannot align a block to {} bytes: an alignment is a power of two, up to 1 GiB", alignment);
  }
  if (bytes == 0) return nullptr;
  device().require_present("allocate");
  const Request request = prepare(bytes, alignment, stream, heap);
  // A captured graph keeps the block's address, wherever it is freed. Its use is prepared now, since nothing
  // may fail once the block is taken.
  SharedUses::Prepared graph_use;
  if (request.position.capturing()) graph_use = SharedUses::prepare(*request.position.timeline);
  const bool checked = checking_ && request.heap->checkable();
  void* block = checked ? checking_->allocate(request, stream) : storage_.take(request);
  if (block == nullptr) block = Recovery{*this, request, stream}.run();
  announce(block, request, std::move(graph_use));
  return block;
}

void PoolState::announce(void* block, const Request& request, SharedUses::Prepared graph_use) {
  if (settings().traits.poisoned) unpoison(address_of(block), request.requested);
  PoolObserver* const observer = storage_.observer.get();
  if (observer == nullptr && !graph_use) return;
  const Locked guard{storage_.lock};
  if (observer != nullptr) {
    if (graph_use || request.heap->exclusive) observer->on_capture();
    observer->on_allocation(address_of(block), request.requested, request.alignment, request.label,
                            number_of(request.position.timeline));
  }
  if (!graph_use) return;
  if (auto live = LiveBlock::find(storage_.regions, address_of(block)))
    uses_.enter(*live, std::move(graph_use));
}

Heap& PoolState::add_heap(bool pinned) {
  const Locked guard{storage_.lock};
  Heap& heap = storage_.other_heaps.emplace_back(settings().traits, storage_.regions);
  heap.pinned = pinned;
  return heap;
}

Heap& PoolState::add_exclusive_heap(std::shared_ptr<const void> tag) {
  const Locked guard{storage_.lock};
  Heap& heap = storage_.other_heaps.emplace_back(settings().traits, storage_.regions);
  heap.pinned = heap.exclusive = true;
  heap.tag = std::move(tag);
  return heap;
}

void PoolState::retire_heap(Heap& heap, Mark last_use) noexcept {
  const Locked guard{storage_.lock};
  heap.pinned = heap.exclusive = false;
  heap.last_use = last_use;
  heap.retired = true;
  if (heap.overflow != nullptr) std::exchange(heap.overflow, nullptr)->retired = true;
}

void* PoolState::take_cached(std::size_t bytes, StreamState& stream, Heap& heap) {
  const Request request = prepare(bytes, 1, stream, &heap);
  void* const block = storage_.take(request, true);
  if (block != nullptr) announce(block, request, {});
  return block;
}

void PoolState::allocate_at(Address address, std::size_t bytes, LabelId label, StreamState& stream,
                            Heap* heap) {
  Request request = prepare(bytes, 1, stream, heap);
  request.label = label;
  if (heap == nullptr) flush(false);
  ThreadCache* const cache = storage_.caches.select(this_thread());
  {
    const Locked guard{storage_.lock};
    if (!request.heap->awake()) request.heap->fail_asleep();
    if (request.heap->take_at(address, request) == nullptr) {
      fail(
          ErrorCode::invalid_state,
          "cannot allocate {} bytes at {:#x}: that memory is in use, is another pool's, or may still be used "
          "by another stream",
          bytes, address);
    }
    storage_.caches.usage().add(request.charged, usage_of(cache));
    request.heap->in_use_bytes += request.charged;
  }
  announce(pointer_to(address), request, {});
}

}  // namespace forebay::detail
