#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "backend/backend.hpp"
#include "device/address_map.hpp"
#include "pool/block.hpp"
#include "pool/slab.hpp"

namespace forebay::detail {

/// Large blocks are at least this big, so at most one starts in each granule.
inline constexpr unsigned granule_shift = 15;
static_assert(std::size_t{1} << granule_shift == largest_small_bytes);

class Heap;

enum class RegionKind : std::uint8_t { slabs, blocks, single_block };

/// The size of a guard in checked mode, for memory of this alignment.
[[nodiscard]] constexpr std::size_t guard_unit(std::size_t alignment) noexcept {
  return std::max<std::size_t>(alignment, 256);
}

/// How far into a live block the user's bytes start.
[[nodiscard]] constexpr std::size_t front_guard(BlockFlags flags, std::size_t unit) noexcept {
  if (flags < guard_flag) [[likely]]
    return 0;
  return unit << (flags / guard_flag - 1);
}

/// What a pool's regions have in common.
struct RegionOwner {
  DeviceState& device;
  MemoryKind memory{};
  std::weak_ptr<BlockKeeper> keeper;
};

/// Maps an address to the large block that starts in its granule.
struct BlockTable {
  Address base{};
  std::atomic<std::uintptr_t>* entries{};
  std::atomic<std::uint64_t>* starts{};  ///< A bit for each entry that holds a block.

  void publish(Block* block) const noexcept {
    const std::size_t index = index_of(block->address);
    std::atomic<std::uint64_t>& word = starts[index / 64];
    entries[index].store(address_of(block), std::memory_order_release);
    word.store(word.load(std::memory_order_relaxed) | bit(index), std::memory_order_release);
  }
  void withdraw(const Block* block) const noexcept {
    const std::size_t index = index_of(block->address);
    std::atomic<std::uint64_t>& word = starts[index / 64];
    entries[index].store(0, std::memory_order_relaxed);
    word.store(word.load(std::memory_order_relaxed) & ~bit(index), std::memory_order_relaxed);
  }
  [[nodiscard]] Block* at(std::size_t index) const noexcept {
    return static_cast<Block*>(pointer_to(entries[index].load(std::memory_order_acquire)));
  }

  [[nodiscard]] std::size_t index_of(Address address) const noexcept {
    return (address - base) >> granule_shift;
  }
  [[nodiscard]] static std::uint64_t bit(std::size_t index) noexcept {
    return std::uint64_t{1} << (index % 64);
  }
};

/// A virtual address reservation or a segment, with the tables that map an address to its block. The pool's
/// lock guards changes, and lookups need only an `RcuReadLock`.
class Region final : public AddressOwner {
 public:
  Region(const RegionOwner& owner, Heap& heap, RegionKind kind, Address base, std::size_t bytes);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  [[nodiscard]] Heap& heap() const noexcept { return heap_; }
  [[nodiscard]] Span span() const noexcept { return {base(), base() + bytes_}; }
  [[nodiscard]] RegionKind kind() const noexcept { return kind_; }
  [[nodiscard]] bool holds_slabs() const noexcept { return kind_ == RegionKind::slabs; }
  [[nodiscard]] Address base() const noexcept { return table_.base; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  [[nodiscard]] bool contains(Address address) const noexcept { return address - table_.base < bytes_; }

  /// It holds the live blocks, and those in the quick lists, whose flags are 0.
  [[nodiscard]] const BlockTable& table() const noexcept { return table_; }
  [[nodiscard]] Block* block_starting_near(Address address) const noexcept {
    return table_.at(index_of(address));
  }
  /// The last block of the table that starts at or before the address.
  [[nodiscard]] Block* block_from(Address address) const noexcept;

  /// Null removes the slab.
  void set_slab(Address address, Slab* slab) noexcept {
    table_.entries[index_of(address)].store(slab != nullptr ? slab_entry(slab) : 0,
                                            std::memory_order_release);
  }
  [[nodiscard]] SlotRef slot_at(Address address) const noexcept {
    const std::size_t offset = address - table_.base;
    return detail::slot_at(table_.entries[offset >> slab_shift].load(std::memory_order_acquire), offset);
  }

  /// Calls `visit` with each slab, or each block of the table, by address.
  template <class Entry, class Visit>
  void for_each(const Visit& visit) const {
    for (std::size_t index = 0; index <= index_of(table_.base + used_bytes_ - 1); ++index) {
      const std::uintptr_t entry = table_.entries[index].load(std::memory_order_relaxed);
      if (entry == 0) continue;
      if constexpr (std::is_same_v<Entry, Slab>) {
        visit(*slab_in(entry));
      } else {
        visit(*static_cast<Entry*>(pointer_to(entry)));
      }
    }
  }

  /// No address from here on has ever had memory behind it.
  [[nodiscard]] Address used_end() const noexcept { return base() + used_bytes_ - 1; }
  /// Notes that there is memory up to `end`, which bounds the tables that have been touched.
  void extend_use(Address end) noexcept { used_bytes_ = std::max(used_bytes_, end - table_.base); }
  [[nodiscard]] std::size_t metadata_bytes() const noexcept;

  [[nodiscard]] std::size_t front_guard(BlockFlags flags) const noexcept {
    return detail::front_guard(flags, guard_unit_);
  }
  [[nodiscard]] FoundBlock find(Address address) const noexcept override;
  [[nodiscard]] std::shared_ptr<BlockKeeper> keeper() const noexcept override { return keeper_.lock(); }
  [[nodiscard]] const char* sleeping_group() const noexcept override;

  /// In stream-bound memory, the stream that last allocated here.
  Timeline* home{};
  /// It is a reservation, and not a segment.
  bool paged{};

 private:
  [[nodiscard]] std::size_t index_of(Address address) const noexcept { return (address - base()) >> shift_; }
  [[nodiscard]] std::size_t table_bytes(std::size_t covered_bytes) const noexcept;

  BlockTable table_;  // A slab region uses only its entries. Its arrays are one zeroed allocation.
  Heap& heap_;
  const std::size_t bytes_;
  const RegionKind kind_;
  const unsigned shift_;
  std::size_t used_bytes_{1};
  const std::size_t guard_unit_;
  const std::weak_ptr<BlockKeeper> keeper_;
};

}  // namespace forebay::detail
