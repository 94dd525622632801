#include "pool/heap.hpp"

namespace forebay::detail {

// The first two attempts repeat the locked path. A recorded pool must place blocks exactly as any other does,
// since placement decides whether a program fits.
void* Heap::take(const Request& request, ThreadCache* cache) {
  if (request.shortage.small) return take_small(request, cache);
  const Need& need = request.shortage.need;
  Block* block = nullptr;
  if (need.alignment == traits.alignment && !traits.exact && !traits.stream_bound) {
    block = pending_frees.take_quick(need.bytes, *request.position.timeline);
    if (block == nullptr) block = pending_frees.take_best_fit(need.bytes, need.stream_list);
  }
  if (block == nullptr) {
    pending_frees.coalesce_all();
    block = blocks.take(need);
  }
  return hand_out(block, request);
}

void* Heap::take_at(Address address, const Request& request) {
  pending_frees.retire();
  if (!request.shortage.small) return hand_out(blocks.take_at(address, request.shortage.need), request);
  const Region* const region = regions.find(address);
  if (region == nullptr || &region->heap() != this || !region->holds_slabs()) return nullptr;
  const SlotRef ref = region->slot_at(address);
  const bool fits = ref.slot != nullptr && ref.offset == 0 && ref.size_class == request.shortage.size_class;
  if (!fits || !slabs.take(*ref.slot, *ref.slab)) return nullptr;
  return occupy(*ref.slot, SlotWord::live(request.requested, request.charged, request.label));
}

void* Heap::hand_out(Block* block, const Request& request) const noexcept {
  if (block == nullptr) return nullptr;
  Region& region = regions.of_block(block->address);
  region.home = request.position.timeline;
  void* const start = occupy(*block, request.requested, request.charged, request.label);
  block->flags = live_flag | request.guard_flags;
  region.table().publish(block);
  return start;
}

SlotList Heap::take_from_slabs(const Request& request, std::uint32_t most) {
  const SizeClass size_class = request.shortage.size_class;
  Timeline* const home = traits.stream_bound ? request.position.timeline : nullptr;
  if (const SlotList slots = slabs.take(size_class, home, most); slots.count != 0) return slots;
  Block* const block = slab_space.take(request.shortage.need);
  if (block == nullptr) return {};
  regions.of_slab(block->address).home = home;
  try {
    slabs.add(block, size_class, home);
  } catch (...) {
    pending_frees.release_slab(block, Mark::now(*request.position.timeline));
    throw;
  }
  return slabs.take(size_class, home, most);
}

void* Heap::take_small(const Request& request, ThreadCache* cache) {
  const SizeClass size_class = request.shortage.size_class;
  Timeline& timeline = *request.position.timeline;
  Slot* slot = cache != nullptr ? cache->bin(size_class).pop(&timeline) : nullptr;
  if (slot == nullptr) {
    const std::uint32_t limit = cache != nullptr ? class_info[size_class].cache_limit : 1;
    const StreamListId stream_list = request.shortage.need.stream_list;
    if (cache != nullptr && pending_frees.has_batch(stream_list, size_class))
      cache->flush_pending(size_class, pending_frees);
    Batch batch = pending_frees.take_batch(stream_list, size_class, limit);
    const Mark mark = batch.slots.count != 0 ? Mark{&timeline, batch.sequence} : Mark{};
    if (batch.slots.count == 0) batch.slots = take_from_slabs(request, (limit + 1) / 2);
    if (batch.slots.count == 0) return nullptr;
    slot = batch.slots.pop();
    if (cache != nullptr && batch.slots.count != 0) cache->refill(size_class, batch.slots, mark);
  }
  const SlotWord word = SlotWord::live(request.requested, request.charged, request.label);
  return occupy(*slot, word.with_flags(live_flag | request.guard_flags));
}

void Heap::release(const Freed& freed, Mark mark, ThreadCache* cache) {
  FOREBAY_ASSERT(&freed.region->heap() == this);
  Block* const block = freed.block;
  if (block == nullptr && cache != nullptr && (!traits.poisoned || mark.done())) {
    poison(freed.small.slot->address(), freed.bytes());
    cache->make_room(freed.small.size_class, mark, pending_frees).push(freed.small.slot);
  } else if (block != nullptr && cache != nullptr && mark.timeline != nullptr && !traits.poisoned &&
             regions.in_main_blocks(block->address)) {
    pending_frees.make_room_for(block);
    freed.region->table().publish(block);
    pending_frees.push_quick(block, mark);
  } else {
    pending_frees.release(freed, mark);
  }
}

}  // namespace forebay::detail
