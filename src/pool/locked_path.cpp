// The locked path: large blocks of the main region, and small frees that must first make room in the thread
// cache.
//
// Each call starts as a leaf function, which saves no registers. That serves the lock's bias owner from the
// quick lists. Anything more is a tail call to the next function.
#include "pool/fast_path.hpp"

namespace forebay::detail {

void* PoolState::allocate_locked(std::size_t bytes, StreamState& stream) {
  const std::size_t charged = ((bytes - 1) | rounding_mask_.load(std::memory_order_relaxed)) + 1;
  const Timeline* const timeline = stream.plain_timeline();
  if (charged <= largest_small_bytes || timeline == nullptr) [[unlikely]]
    return allocate(bytes, 1, stream);
  const ThreadState* const thread = current_thread;
  if (!storage_.lock.try_lock_biased(thread)) [[unlikely]]
    return allocate_unbiased(bytes, stream, charged, *timeline);
  ThreadCache& cache = storage_.caches.of_bias_owner();
  Block* const block = storage_.heap.pending_frees.take_quick(charged, *timeline);
  if (block == nullptr) return place_and_unlock(bytes, stream, charged, *timeline, cache);
  storage_.caches.count_allocation_biased(charged, cache);
  void* const start = occupy(*block, bytes, charged, thread->label);
  storage_.lock.unlock_biased();
  return start;
}

[[gnu::noinline]] void* PoolState::allocate_unbiased(std::size_t bytes, StreamState& stream,
                                                     std::size_t charged, const Timeline& timeline) {
  const ThreadState* const thread = current_thread;
  if (!storage_.caches.may_lock(thread)) return allocate(bytes, 1, stream);
  storage_.lock.lock_by_spinning();
  Block* const block = storage_.heap.pending_frees.take_quick(charged, timeline);
  if (block == nullptr) return place_and_unlock(bytes, stream, charged, timeline, cache_of(*thread));
  const Locked guard{storage_.lock, std::adopt_lock};
  storage_.caches.count_allocation(charged, cache_of(*thread));
  return occupy(*block, bytes, charged, thread->label);
}

[[gnu::noinline]] void* PoolState::place_and_unlock(std::size_t bytes, StreamState& stream,
                                                    std::size_t charged, const Timeline& timeline,
                                                    ThreadCache& cache) {
  if (const Locked guard{storage_.lock, std::adopt_lock}; charged <= settings().largest_block) [[likely]] {
    const StreamListId stream_list = storage_.heap.traits.cpu_written ? ready_list : timeline.index();
    if (Block* const block = storage_.heap.pending_frees.take_best_fit(charged, stream_list)) [[likely]] {
      storage_.caches.count_allocation(charged, cache);
      void* const start = occupy(*block, bytes, charged, current_thread->label);
      storage_.regions.table_of(address_of(start)).publish(block);
      return start;
    }
  }
  return allocate(bytes, 1, stream);
}

[[gnu::always_inline]] inline Block* PoolState::plain_block_at(Address address) const noexcept {
  if (!storage_.regions.in_main_blocks(address)) [[unlikely]]
    return nullptr;
  const BlockTable& table = storage_.regions.block_table();
  Block* const block = table.at(table.index_of(address));
  if (block == nullptr || block->address != address || block->flags != live_flag) [[unlikely]]
    return nullptr;
  return block;
}

void PoolState::free_locked(Address address, StreamState& stream) {
  Timeline* const timeline = stream.plain_timeline();
  if (timeline == nullptr) [[unlikely]]
    return free(address, stream);
  if (!storage_.lock.try_lock_biased(current_thread)) [[unlikely]]
    return free_unbiased(address, stream, *timeline);
  Block* const block = plain_block_at(address);
  if (block == nullptr) [[unlikely]]
    return cache_and_unlock(address, stream, *timeline);
  ThreadCache& cache = storage_.caches.of_bias_owner();
  // A free that is large enough to make a trim due must reach the retention policy.
  if (!storage_.heap.pending_frees.has_room_for(block) || block->bytes >= Retention::spare_bytes) {
    return release_and_unlock(block, *timeline, cache);
  }
  storage_.caches.count_free_biased(block->charged, cache);
  storage_.heap.pending_frees.push_quick(block, Mark::now(*timeline));
  storage_.lock.unlock_biased();
}

[[gnu::noinline]] void PoolState::free_unbiased(Address address, StreamState& stream, Timeline& timeline) {
  const ThreadState* const thread = current_thread;
  if (!storage_.caches.may_lock(thread)) return free(address, stream);
  storage_.lock.lock_by_spinning();
  if (Block* const block = plain_block_at(address))
    return release_and_unlock(block, timeline, cache_of(*thread));
  cache_and_unlock(address, stream, timeline);
}

[[gnu::noinline]] void PoolState::cache_and_unlock(Address address, StreamState& stream, Timeline& timeline) {
  const ThreadState& thread = *current_thread;
  const Regions::SlabWindow& window = storage_.regions.slab_window();
  const std::size_t offset = address - window.base;
  bool freed = false;
  if (const Locked guard{storage_.lock, std::adopt_lock};
      storage_.caches.is_current(thread) && offset < window.bytes) {
    ThreadCache& cache = cache_of(thread);
    storage_.caches.usage().report(cache.usage);
    cache.make_room(class_in(window.entries[offset >> slab_shift]), Mark::now(timeline),
                    storage_.heap.pending_frees);
    freed = push_cached(thread, window.entries, offset, address, [&] { return &timeline; });
    if (freed && !trim_is_due(0, &cache)) return;
  }
  freed ? trim_thoroughly() : free(address, stream);
}

[[gnu::noinline]] void PoolState::release_and_unlock(Block* block, Timeline& timeline, ThreadCache& cache) {
  {
    const Locked guard{storage_.lock, std::adopt_lock};
    const std::size_t charged = block->charged;
    storage_.heap.pending_frees.make_room_for(block);
    storage_.caches.count_free(charged, cache);
    storage_.heap.pending_frees.push_quick(block, Mark::now(timeline));
    if (!trim_is_due(charged, &cache)) [[likely]]
      return;
  }
  trim_thoroughly();
}

}  // namespace forebay::detail
