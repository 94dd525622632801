#pragma once

#include <bit>

#include "pool/pool_state.hpp"

// The thread-cache fast path for small blocks, inlined into each entry point. It serves the default
// alignment, an owned or wrapped stream, and a block with no flag but `live_flag`. Everything else goes to
// locked_path.cpp.
//
// These functions call nothing and use only caller-saved registers, so an entry point tries them before it
// sets up a stack frame. Their branches are laid out for a block that is ready.
namespace forebay::detail {

/// For a thread whose cache is current.
inline ThreadCache& cache_of(const ThreadState& thread) noexcept {
  if (thread.cache == nullptr) __builtin_unreachable();
  return *static_cast<ThreadCache*>(thread.cache);
}

// The next two need the pool's lock, or an `RcuReadLock` under which the cache is current. They load the
// stream's timeline, which may be null, as late as possible and reload the cache afterwards, to avoid
// register spills.

template <class TimelineOfStream>
[[gnu::always_inline]] inline bool pop_cached(const ThreadState& thread, std::size_t bytes,
                                              std::size_t charged, const TimelineOfStream& timeline_of_stream,
                                              void*& block) noexcept {
  ThreadCache::Bin& bin = cache_of(thread).bin(class_of(charged));
  const Timeline* const timeline = timeline_of_stream();
  if (timeline == nullptr) [[unlikely]]
    return false;
  Slot* const slot = bin.pop(timeline);
  if (slot == nullptr) [[unlikely]]
    return false;
  block = occupy(*slot, SlotWord::live(bytes, charged, thread.label));
  cache_of(thread).usage.add(ThreadUsage::weigh(charged, 1));
  return true;
}

/// `offset` is the offset of `address` in the region whose slab table is `entries`.
template <class TimelineOfStream>
[[gnu::always_inline]] inline bool push_cached(const ThreadState& thread,
                                               const std::atomic<std::uintptr_t>* entries, std::size_t offset,
                                               Address address,
                                               const TimelineOfStream& timeline_of_stream) noexcept {
  const std::uintptr_t entry = entries[offset >> slab_shift].load(std::memory_order_acquire);
  ThreadCache::Bin& bin = cache_of(thread).bin(class_in(entry));
  Slot* const slot = slot_starting_at(entry, bin.info, offset);
  if (slot == nullptr) [[unlikely]]
    return false;
  Timeline* const timeline = timeline_of_stream();
  if (timeline == nullptr) [[unlikely]]
    return false;
  SlotList* const list = bin.list_for(Mark::now(*timeline));
  if (list == nullptr) [[unlikely]]
    return false;
  const SlotWord word{slot->word.load(std::memory_order_relaxed)};
  const ThreadUsage::Weight weight = word.weight();
  if (static_cast<BlockFlags>(weight) != live_flag) [[unlikely]]
    return false;
  ThreadCache& cache = cache_of(thread);
  if (cache.biased) [[likely]] {
    slot->word.store(address, std::memory_order_relaxed);
  } else if (std::uint64_t expected = word.bits; !slot->word.compare_exchange_strong(expected, address)) {
    return false;
  }
  list->push(slot);
  cache.usage.subtract(weight);
  return true;
}

[[gnu::always_inline]] inline bool PoolState::try_allocate_cached(std::size_t bytes,
                                                                  const StreamState& stream,
                                                                  void*& block) noexcept {
  // Zero bytes wrap round to the largest value.
  const std::size_t last_byte = (bytes - 1) | rounding_mask_.load(std::memory_order_relaxed);
  if (last_byte >= largest_small_bytes) [[unlikely]]
    return false;
  ThreadState* const thread = current_thread;
  if (thread == nullptr) [[unlikely]]
    return false;
  const RcuReadLock rcu{*thread, RcuReadLock::unfenced};
  if (!storage_.caches.has_fast_path(*thread)) [[unlikely]]
    return false;
  return pop_cached(*thread, bytes, last_byte + 1, [&] { return stream.plain_timeline(); }, block);
}

[[gnu::always_inline]] inline bool PoolState::try_free_cached(Address address,
                                                              const StreamState& stream) const noexcept {
  const Regions::SlabWindow& window = storage_.regions.slab_window();
  const std::size_t window_bytes = window.bytes.load(std::memory_order_acquire);
  const std::size_t offset = address - window.base;
  if (offset >= window_bytes) [[unlikely]]
    return false;
  ThreadState* const thread = current_thread;
  if (thread == nullptr) [[unlikely]]
    return false;
  const RcuReadLock rcu{*thread, RcuReadLock::unfenced};
  if (!storage_.caches.has_fast_path(*thread)) [[unlikely]]
    return false;
  return push_cached(*thread, window.entries, offset, address, [&] { return stream.plain_timeline(); });
}

// Complete allocations and frees: the fast path, and then the others.

[[gnu::always_inline]] inline void* allocate_on(PoolState& pool, std::size_t bytes, StreamState& stream) {
  void* block = nullptr;
  return pool.try_allocate_cached(bytes, stream, block) ? block : pool.allocate_locked(bytes, stream);
}

inline void* allocate_aligned_on(PoolState& pool, std::size_t bytes, std::size_t alignment,
                                 StreamState& stream) {
  const bool implied = std::has_single_bit(alignment) && alignment <= pool.settings().traits.alignment;
  return implied ? allocate_on(pool, bytes, stream) : pool.allocate(bytes, alignment, stream);
}

[[gnu::always_inline]] inline void free_on(PoolState& pool, void* pointer, StreamState& stream) {
  if (!pool.try_free_cached(address_of(pointer), stream)) pool.free_locked(address_of(pointer), stream);
}

}  // namespace forebay::detail
