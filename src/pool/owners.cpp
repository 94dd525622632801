// Blocks that an owner, such as a buffer, holds: only it may free them.
#include <utility>

#include "pool/fast_path.hpp"

namespace forebay::detail {
namespace {

/// Observers and error messages take the label from the thread, so it is overridden there.
[[gnu::noinline]] void* allocate_labelled(PoolState& pool, std::size_t bytes, StreamState& stream,
                                          LabelId label) {
  const LabelOverride labelled{this_thread_or_throw().label, label};
  return pool.allocate_locked(bytes, stream);
}

/// Runs `change` without a lock or an atomic instruction if this thread's cache is biased, and otherwise
/// returns false. A late `record_use` for the previous block at this address could race with the change, but
/// its thread must first revoke the bias, which waits for this reader.
template <class Change>
[[gnu::always_inline]] inline bool change_if_biased(const ThreadCaches& caches,
                                                    const Change& change) noexcept {
  ThreadState& thread = this_thread();
  const RcuReadLock rcu{thread, RcuReadLock::unfenced};
  if (!caches.has_fast_path(thread) || !cache_of(thread).biased) return false;
  change();
  return true;
}

template <class Change>
[[gnu::always_inline]] inline void change_word(const ThreadCaches& caches, Slot& slot,
                                               const Change& change) noexcept {
  const auto load = [&] { return slot.word.load(std::memory_order_relaxed); };
  const auto plainly = [&] { slot.word.store(change(SlotWord{load()}).bits, std::memory_order_release); };
  if (change_if_biased(caches, plainly)) return;
  SlotWord word{load()};
  while (!slot.word.compare_exchange_weak(word.bits, change(word).bits)) {
  }
}

template <class Change>
[[gnu::always_inline]] inline void change_block(const ThreadCaches& caches, PoolLock& lock,
                                                const Change& change) noexcept {
  if (change_if_biased(caches, change)) return;
  const Locked guard{lock};
  change();
}

}  // namespace

[[gnu::always_inline]] inline OwnedBlock PoolState::own(void* data, std::size_t bytes, LabelId label,
                                                        void* owner) {
  const Address address = address_of(data);
  // The size only says where to look first.
  const Region& region =
      bytes <= largest_small_bytes ? storage_.regions.of_slab(address) : storage_.regions.of_block(address);
  if (region.holds_slabs()) {
    Slot* const slot = region.slot_at(address).slot;
    slot->owner.set(owner);
    change_word(storage_.caches, *slot, [&](SlotWord word) {
      return SlotWord::live(bytes, word.charged(), label).with_flags(word.flags() | owned_flag);
    });
    return {data, slot, nullptr};
  }
  Block* const block = checking_ ? region.block_from(address) : region.block_starting_near(address);
  change_block(storage_.caches, storage_.lock, [&] {
    block->label = label;
    block->owner.set(owner);
    block->flags = block->flags | owned_flag;
  });
  return {data, nullptr, block};
}

OwnedBlock PoolState::allocate_owned(std::size_t bytes, StreamState& stream, LabelId label, void* owner) {
  void* data = nullptr;
  if (!try_allocate_cached(bytes, stream, data)) data = allocate_labelled(*this, bytes, stream, label);
  return own(data, bytes, label, owner);
}

OwnedBlock PoolState::allocate_owned_in(Heap& heap, std::size_t bytes, StreamState& stream, LabelId label,
                                        void* owner) {
  const LabelOverride labelled{this_thread_or_throw().label, label};
  return own(allocate(bytes, 1, stream, &heap), bytes, label, owner);
}

void PoolState::free_owned(const OwnedBlock& owned, StreamState& stream) {
  if (owned.slot != nullptr) {
    change_word(storage_.caches, *owned.slot,
                [](SlotWord word) { return SlotWord{word.bits & ~std::uint64_t{owned_flag}}; });
  } else {
    change_block(storage_.caches, storage_.lock,
                 [&] { owned.block->flags = owned.block->flags & ~owned_flag; });
  }
  free_on(*this, owned.data, stream);
}

}  // namespace forebay::detail
