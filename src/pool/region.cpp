#include "pool/region.hpp"

#include <bit>
#include <cstdlib>
#include <new>

#include "base/virtual_memory.hpp"
#include "device/device_state.hpp"

namespace forebay::detail {
namespace {

// Larger tables are mapped, so that only the part in use costs memory.
constexpr std::size_t largest_heap_table = 64 * kib;

unsigned shift_for(RegionKind kind) noexcept {
  if (kind == RegionKind::single_block) return 63;
  return kind == RegionKind::slabs ? slab_shift : granule_shift;
}

}  // namespace

Region::Region(const RegionOwner& owner, Heap& heap, RegionKind kind, Address base, std::size_t bytes)
    : AddressOwner{owner.device, owner.memory, &owner},
      table_{.base = base},
      heap_{heap},
      bytes_{bytes},
      kind_{kind},
      shift_{shift_for(kind)},
      guard_unit_{guard_unit(owner.device.backend().memory(owner.memory).abilities().alignment)},
      keeper_{owner.keeper} {
  const std::size_t size = table_bytes(bytes);
  void* const tables = size > largest_heap_table ? reserve_zeroed(size) : std::calloc(size, 1);
  if (tables == nullptr) throw std::bad_alloc{};
  const std::size_t entries = index_of(base + bytes - 1) + 1;
  table_.entries = static_cast<std::atomic<std::uintptr_t>*>(tables);
  table_.starts = table_.entries + entries;
}

Region::~Region() {
  if (const std::size_t size = table_bytes(bytes_); size > largest_heap_table) {
    release_addresses(table_.entries, size);
  } else {
    std::free(table_.entries);
  }
}

std::size_t Region::table_bytes(std::size_t covered_bytes) const noexcept {
  const std::size_t entries = ((covered_bytes - 1) >> shift_) + 1;
  return (entries + entries / 64 + 1) * sizeof(std::uint64_t);
}

std::size_t Region::metadata_bytes() const noexcept {
  return sizeof(Region) + table_bytes(used_bytes_);
}

Block* Region::block_from(Address address) const noexcept {
  const std::size_t index = index_of(address);
  const auto starts = [&](std::size_t word) { return table_.starts[word].load(std::memory_order_acquire); };
  std::size_t word = index / 64;
  std::uint64_t candidates = starts(word) & (BlockTable::bit(index) | (BlockTable::bit(index) - 1));
  for (;;) {
    while (candidates == 0) {
      if (word == 0) return nullptr;
      candidates = starts(--word);
    }
    const std::size_t last = word * 64 + 63 - std::countl_zero(candidates);
    Block* const block = table_.at(last);
    // Only a block in the address's own granule can start after the address, or change while the address is
    // live.
    if (last != index ||
        (block != nullptr && block->address <= address && index_of(block->address) == index)) {
      return block;
    }
    candidates &= ~BlockTable::bit(last);
  }
}

FoundBlock Region::find(Address address) const noexcept {
  if (holds_slabs()) {
    const SlotRef ref = slot_at(address);
    if (ref.slot == nullptr) return {};
    const SlotWord word{ref.slot->word.load(std::memory_order_acquire)};
    const std::size_t offset = ref.offset - front_guard(word.flags());
    if (word.flags() == 0 || offset >= word.requested()) return {};
    return {address - offset, word.requested(), word.label(), (word.flags() & locked_flag) != 0,
            ref.slot->owner.get(word.flags())};
  }
  const Block* const block = block_from(address);
  if (block == nullptr) return {};
  const BlockFlags flags = block->flags;
  const FoundBlock found{block->address + front_guard(flags), block->requested, block->label,
                         (flags & locked_flag) != 0, block->owner.get(flags)};
  return flags != 0 && address - found.base < found.bytes ? found : FoundBlock{};
}

}  // namespace forebay::detail
