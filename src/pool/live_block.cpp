#include "pool/live_block.hpp"

namespace forebay::detail {

std::optional<LiveBlock> LiveBlock::find(const Regions& regions, Address address) noexcept {
  LiveBlock live;
  Region* const region = live.parts_.region = regions.find(address);
  if (region == nullptr) return std::nullopt;
  if (region->holds_slabs()) {
    const SlotRef ref = live.parts_.small = region->slot_at(address);
    if (ref.slot == nullptr) return std::nullopt;
    live.word_ = {ref.slot->word.load(std::memory_order_acquire)};
    const std::size_t offset = ref.offset - region->front_guard(live.word_.flags());
    if (live.word_.flags() == 0 || offset >= live.word_.requested()) return std::nullopt;
    live.base_ = address - offset;
    live.charged_ = live.word_.charged();
    live.flags_ = live.word_.flags();
    return live;
  }
  const Block* const block = live.parts_.block = region->block_from(address);
  if (block == nullptr || block->flags == 0) return std::nullopt;
  live.base_ = block->address + region->front_guard(block->flags);
  if (address - live.base_ >= block->requested) return std::nullopt;
  live.charged_ = block->charged;
  live.flags_ = block->flags;
  return live;
}

bool LiveBlock::set_flags(BlockFlags flags) noexcept {
  if (Block* const block = parts_.block) {
    block->flags = flags;
    if (flags == 0) parts_.region->table().withdraw(block);
  } else {
    const SlotWord changed = flags == 0 ? SlotWord{start()} : word_.with_flags(flags);
    if (!parts_.small.slot->word.compare_exchange_strong(word_.bits, changed.bits)) return false;
    word_ = changed;
  }
  flags_ = flags;
  return true;
}

void LiveBlock::restore() const noexcept {
  if (Block* const block = parts_.block) {
    block->flags = flags_;
    parts_.region->table().publish(block);
  } else {
    parts_.small.slot->word.store(word_.bits, std::memory_order_release);
  }
}

}  // namespace forebay::detail
