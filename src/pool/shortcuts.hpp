#pragma once

#include <bit>
#include <mutex>

#include "pool/pool_state.hpp"

// The warm paths, inlined into each entry point: default alignment, an owned or wrapped stream, and a block
// that nothing else is known about. Whatever they decline goes to `allocate` and `free`.
//
// The small paths call nothing and fit in the registers that need no saving, so an entry point tries them
// before it sets up a frame. Their branches are laid out for a ready block.
namespace forebay::detail {

/// Makes a slot the user's, and returns its address.
inline Address occupy(Slot& slot, SlotWord word) noexcept {
  const Address address = slot.address();
  slot.word.store(word.bits, std::memory_order_release);
  return address;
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

/// For a thread whose cache is current.
inline ThreadCache& cache_of(const ThreadState& thread) noexcept {
  if (thread.cache == nullptr) __builtin_unreachable();
  return *static_cast<ThreadCache*>(thread.cache);
}

/// These two need a `ReadSection` in which the cache is current.
[[gnu::always_inline]] inline bool pop_cached(const ThreadState& thread, std::size_t bytes,
                                              std::size_t charged, const Timeline& timeline,
                                              void*& block) noexcept {
  ThreadCache& cache = cache_of(thread);
  Slot* const slot = cache.pop(class_of(charged), timeline);
  if (slot == nullptr) [[unlikely]]
    return false;
  block = pointer_to(occupy(*slot, SlotWord::live(bytes, charged, thread.label)));
  cache.usage.add(charged);
  return true;
}

[[gnu::always_inline]] inline bool push_cached(const ThreadState& thread, SlotRef ref, Address address,
                                               Timeline& timeline) noexcept {
  if (ref.slot == nullptr) [[unlikely]]
    return false;
  ThreadCache& cache = cache_of(thread);
  SlotList* const list = cache.list_for(ref.size_class, Mark::now(timeline));
  const SlotWord word{ref.slot->word.load(std::memory_order_relaxed)};
  if (list == nullptr || word.flags() != live_flag) [[unlikely]]
    return false;
  if (cache.alone) [[likely]] {
    ref.slot->word.store(address, std::memory_order_relaxed);
  } else if (std::uint64_t expected = word.bits; !ref.slot->word.compare_exchange_strong(expected, address)) {
    return false;
  }
  list->push(ref.slot);
  cache.usage.subtract(word.charged());
  return true;
}

[[gnu::always_inline]] inline bool PoolState::try_allocate_small(std::size_t bytes, const StreamState& stream,
                                                                 void*& block) noexcept {
  // Zero bytes wrap round to the largest value.
  const std::size_t last_byte = (bytes - 1) | rounding_mask_.load(std::memory_order_relaxed);
  if (last_byte >= largest_small_bytes) [[unlikely]]
    return false;
  ThreadState* const thread = current_thread;
  if (thread == nullptr) [[unlikely]]
    return false;
  const Timeline* const timeline = stream.plain_timeline();
  if (timeline == nullptr) [[unlikely]]
    return false;
  const ReadSection section{*thread, ReadSection::unfenced};
  if (!caches_.has_shortcut(*thread)) [[unlikely]]
    return false;
  return pop_cached(*thread, bytes, last_byte + 1, *timeline, block);
}

[[gnu::always_inline]] inline bool PoolState::try_free_small(Address address,
                                                             const StreamState& stream) noexcept {
  const Regions::SlabWindow& window = storage_.regions.slab_window();
  const std::size_t window_bytes = window.bytes.load(std::memory_order_acquire);
  const std::size_t offset = address - window.base;
  if (offset >= window_bytes) [[unlikely]]
    return false;
  ThreadState* const thread = current_thread;
  if (thread == nullptr) [[unlikely]]
    return false;
  Timeline* const timeline = stream.plain_timeline();
  if (timeline == nullptr) [[unlikely]]
    return false;
  const ReadSection section{*thread, ReadSection::unfenced};
  if (!caches_.has_shortcut(*thread)) [[unlikely]]
    return false;
  const std::uintptr_t entry = window.entries[offset >> slab_shift].load(std::memory_order_acquire);
  return push_cached(*thread, slot_starting_at(entry, offset), address, *timeline);
}

[[gnu::always_inline]] inline void* PoolState::try_allocate_large(std::size_t bytes,
                                                                  const StreamState& stream) {
  const std::size_t last_byte = (bytes - 1) | rounding_mask_.load(std::memory_order_relaxed);
  const ThreadState* const thread = current_thread;
  const Timeline* const timeline = stream.plain_timeline();
  if (last_byte < largest_small_bytes || last_byte >= settings_.largest_block) [[unlikely]]
    return nullptr;
  if (thread == nullptr || timeline == nullptr || !caches_.is_current(*thread)) [[unlikely]]
    return nullptr;
  const std::size_t charged = last_byte + 1;
  const bool reuses = !storage_.traits.cpu_written;
  const std::lock_guard guard{storage_.lock};
  Block* block = backlog_.take_last_freed(charged, reuses ? timeline : nullptr);
  if (block == nullptr)
    block = storage_.blocks.take_best_fit(charged, reuses ? timeline->index() : ready_lane);
  if (block == nullptr) [[unlikely]]
    return nullptr;
  caches_.usage().add(charged, &cache_of(*thread).usage);
  return occupy(storage_.regions.of_block(block->address), *block, bytes, charged, thread->label);
}

[[gnu::always_inline]] inline bool PoolState::try_free_large(Address address, const StreamState& stream) {
  const ThreadState* const thread = current_thread;
  Timeline* const timeline = stream.plain_timeline();
  Region* const region = storage_.regions.main_blocks();
  if (region == nullptr || !region->contains(address) || frees_carefully_) [[unlikely]]
    return false;
  if (thread == nullptr || timeline == nullptr || !caches_.is_current(*thread)) [[unlikely]]
    return false;
  const std::lock_guard guard{storage_.lock};
  Block* const block = region->block_starting_near(address);
  if (block == nullptr || block->address != address || block->flags != live_flag) [[unlikely]]
    return false;
  block->flags = 0;
  region->withdraw(block);
  caches_.usage().subtract(block->charged, &cache_of(*thread).usage);
  try {
    backlog_.release_lazily(block, Mark::now(*timeline));
  } catch (...) {
    // Undoing it here is free, where releasing first would keep more values in saved registers.
    block->flags = live_flag;
    storage_.regions.main_blocks()->publish(block);
    caches_.usage().add(block->charged, &cache_of(*current_thread).usage);
    throw;
  }
  return true;
}

// What the C++ and C entry points do once the small path has declined.

[[gnu::always_inline]] inline void* allocate_uncached(PoolState& pool, std::size_t bytes,
                                                      StreamState& stream) {
  void* const block = pool.try_allocate_large(bytes, stream);
  return block != nullptr ? block : pool.allocate(bytes, 1, stream);
}

[[gnu::always_inline]] inline void free_uncached(PoolState& pool, Address address, StreamState& stream) {
  if (!pool.try_free_large(address, stream)) pool.free(address, stream);
}

// The whole of an allocation and of a free.

[[gnu::noinline]] inline void* allocate_out_of_line(PoolState& pool, std::size_t bytes, StreamState& stream) {
  return allocate_uncached(pool, bytes, stream);
}

[[gnu::noinline]] inline void free_out_of_line(PoolState& pool, Address address, StreamState& stream) {
  free_uncached(pool, address, stream);
}

[[gnu::always_inline]] inline void* allocate_on(PoolState& pool, std::size_t bytes, StreamState& stream) {
  void* block = nullptr;
  return pool.try_allocate_small(bytes, stream, block) ? block : allocate_out_of_line(pool, bytes, stream);
}

inline void* allocate_aligned_on(PoolState& pool, std::size_t bytes, std::size_t alignment,
                                 StreamState& stream) {
  const bool implied = std::has_single_bit(alignment) && alignment <= pool.settings().traits.alignment;
  return implied ? allocate_on(pool, bytes, stream) : pool.allocate(bytes, alignment, stream);
}

[[gnu::always_inline]] inline void free_on(PoolState& pool, void* pointer, StreamState& stream) {
  if (!pool.try_free_small(address_of(pointer), stream)) free_out_of_line(pool, address_of(pointer), stream);
}

}  // namespace forebay::detail
