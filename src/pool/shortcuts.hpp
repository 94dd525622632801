#pragma once

#include <bit>
#include <mutex>

#include "pool/pool_state.hpp"

// The warm paths, inlined into each entry point: default alignment, an owned or wrapped stream, and a block
// that nothing else is known about. Whatever they decline goes to `allocate` and `free`.
namespace forebay::detail {

/// Makes a slot the user's, and returns its address.
inline Address occupy(Slot& slot, SlotWord word) noexcept {
  const Address address = slot.address();
  slot.word.store(word.bits, std::memory_order_release);
  return address;
}

[[gnu::always_inline]] inline void* PoolState::pop_cached(ThreadState& thread, std::size_t bytes,
                                                          std::size_t charged,
                                                          const Timeline& timeline) noexcept {
  const ReadSection section{thread};
  ThreadCache* const cache = caches_.current(thread);
  if (cache == nullptr) return nullptr;
  Slot* const slot = cache->pop(class_of(charged), timeline);
  if (slot == nullptr) return nullptr;
  cache->usage.add(charged);
  return pointer_to(occupy(*slot, SlotWord::live(bytes, charged, thread.label)));
}

[[gnu::always_inline]] inline bool PoolState::push_cached(ThreadState& thread, const Region* region,
                                                          Address address, Timeline& timeline) noexcept {
  const ReadSection section{thread};
  ThreadCache* const cache = caches_.current(thread);
  if (cache == nullptr) return false;
  if (region == nullptr) {
    region = storage_.regions.find_in_section(address);
    if (region == nullptr || !region->holds_slabs()) return false;
  }
  const SlotRef ref = region->slot_at(address);
  if (ref.slot == nullptr || ref.offset != 0) return false;
  SlotWord word{ref.slot->word.load(std::memory_order_relaxed)};
  if (word.flags() != live_flag) return false;
  SlotList* const list = cache->list_for(ref.size_class, Mark::now(timeline));
  if (list == nullptr || !ref.slot->word.compare_exchange_strong(word.bits, address)) return false;
  list->push(ref.slot);
  cache->usage.subtract(word.charged());
  return true;
}

/// Makes a taken block the user's.
inline void* occupy(Region& region, Block& block, std::size_t requested, std::size_t charged,
                    LabelId label) noexcept {
  block.requested = requested;
  block.charged = charged;
  block.label = label;
  block.flags = live_flag;
  region.publish(&block);
  return pointer_to(block.address);
}

[[gnu::noinline]] inline void* PoolState::try_allocate_large(ThreadState& thread, std::size_t bytes,
                                                             std::size_t charged, const Timeline& timeline) {
  if (!caches_.selected(thread)) return nullptr;
  const LaneId lane = storage_.traits.cpu_written ? ready_lane : timeline.index();
  const std::lock_guard guard{storage_.lock};
  Block* const block = storage_.blocks.take_best_fit(charged, lane);
  if (block == nullptr) return nullptr;
  caches_.usage_with(static_cast<ThreadCache*>(thread.cache)).add(charged);
  return occupy(storage_.regions.of_block(block->address), *block, bytes, charged, thread.label);
}

[[gnu::noinline]] inline bool PoolState::try_free_large(ThreadState& thread, Region& region, Address address,
                                                        Timeline& timeline) {
  if (!caches_.selected(thread)) return false;
  const std::lock_guard guard{storage_.lock};
  Block* const block = region.block_starting_near(address);
  if (block == nullptr || block->address != address || block->flags != live_flag) return false;
  block->flags = 0;
  region.withdraw(block);
  caches_.usage_with(static_cast<ThreadCache*>(thread.cache)).subtract(block->charged);
  backlog_.release_block(block, timeline, timeline.open());
  return true;
}

[[gnu::always_inline]] inline void* PoolState::try_allocate(std::size_t bytes, const StreamState& stream) {
  ThreadState* const thread = current_thread;
  const Timeline* const timeline = stream.plain_timeline();
  const std::size_t mask = shortcut_mask_.load(std::memory_order_relaxed);
  if (thread == nullptr || timeline == nullptr || mask == 0) return nullptr;
  // Zero bytes wrap round to the largest value, and so take neither branch.
  const std::size_t last_byte = (bytes - 1) | mask;
  if (last_byte < largest_small_bytes) return pop_cached(*thread, bytes, last_byte + 1, *timeline);
  if (last_byte < settings_.largest_block)
    return try_allocate_large(*thread, bytes, last_byte + 1, *timeline);
  return nullptr;
}

[[gnu::always_inline]] inline bool PoolState::try_free(Address address, const StreamState& stream) {
  ThreadState* const thread = current_thread;
  Timeline* const timeline = stream.plain_timeline();
  if (thread == nullptr || timeline == nullptr || shortcut_mask_.load(std::memory_order_relaxed) == 0)
    return false;
  if (const Region* slabs = storage_.regions.main_slabs(); slabs != nullptr && slabs->contains(address)) {
    return push_cached(*thread, slabs, address, *timeline);
  }
  Region* const blocks = storage_.regions.main_blocks();
  return blocks != nullptr && blocks->contains(address) &&
         try_free_large(*thread, *blocks, address, *timeline);
}

/// The whole of an allocation and of a free, for the C++ and C entry points.
[[gnu::always_inline]] inline void* allocate_on(PoolState& pool, std::size_t bytes, StreamState& stream) {
  void* const block = pool.try_allocate(bytes, stream);
  return block != nullptr ? block : pool.allocate(bytes, 1, stream);
}

inline void* allocate_aligned_on(PoolState& pool, std::size_t bytes, std::size_t alignment,
                                 StreamState& stream) {
  const bool implied = std::has_single_bit(alignment) && alignment <= pool.settings().traits.alignment;
  return implied ? allocate_on(pool, bytes, stream) : pool.allocate(bytes, alignment, stream);
}

[[gnu::always_inline]] inline void free_on(PoolState& pool, void* pointer, StreamState& stream) {
  if (!pool.try_free(address_of(pointer), stream)) pool.free(address_of(pointer), stream);
}

}  // namespace forebay::detail
