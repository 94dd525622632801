// Blocks that an owner, such as a buffer, holds: only it may free them.
#include <mutex>
#include <utility>

#include "pool/shortcuts.hpp"

namespace forebay::detail {
namespace {

/// Whoever hears of an allocation, or of its failure, goes by the thread's label.
[[gnu::noinline]] void* allocate_labelled(PoolState& pool, std::size_t bytes, StreamState& stream,
                                          LabelId label) {
  struct Restore {
    LabelId outer;
    ~Restore() { this_thread().label = outer; }
  };
  const Restore restore{std::exchange(this_thread().label, label)};
  return pool.allocate(bytes, 1, stream);
}

}  // namespace

OwnedBlock PoolState::allocate_owned(std::size_t bytes, StreamState& stream, LabelId label, void* owner) {
  void* data = nullptr;
  if (!try_allocate_small(bytes, stream, data)) data = try_allocate_large(bytes, stream);
  if (data == nullptr) data = allocate_labelled(*this, bytes, stream, label);
  const Address address = address_of(data);
  // The size only says where to look first.
  const Region& region =
      bytes <= largest_small_bytes ? storage_.regions.of_slab(address) : storage_.regions.of_block(address);
  // A late `record_use`, meant for the last block at this address, may be changing the flags too.
  if (region.holds_slabs()) {
    Slot* const slot = region.slot_at(address).slot;
    slot->owner.set(owner);
    SlotWord word{slot->word.load(std::memory_order_relaxed)};
    while (!slot->word.compare_exchange_weak(
        word.bits, SlotWord::live(bytes, word.charged(), label).bits | word.flags() | owned_flag)) {
    }
    return {data, slot, nullptr};
  }
  Block* const block = checker_ ? region.block_from(address) : region.block_starting_near(address);
  const std::lock_guard guard{storage_.lock};
  block->label = label;
  block->owner.set(owner);
  block->flags = block->flags | owned_flag;
  return {data, nullptr, block};
}

void PoolState::free_owned(const OwnedBlock& owned, StreamState& stream) {
  if (owned.slot != nullptr) {
    owned.slot->word.fetch_and(~std::uint64_t{owned_flag}, std::memory_order_relaxed);
  } else {
    const std::lock_guard guard{storage_.lock};
    owned.block->flags = owned.block->flags & ~owned_flag;
  }
  free_on(*this, owned.data, stream);
}

void PoolState::add_marks_of_uses(Address address, std::vector<Mark>& marks) {
  const std::lock_guard guard{storage_.lock};
  if (const std::optional<LiveBlock> block = LiveBlock::find(storage_.regions, address)) {
    const std::vector<Mark> used = marks_of_uses(block->base());
    marks.insert(marks.end(), used.begin(), used.end());
  }
}

}  // namespace forebay::detail
