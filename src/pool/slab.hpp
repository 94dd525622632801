#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/bytes.hpp"
#include "device/timeline.hpp"
#include "pool/block.hpp"
#include "pool/usage.hpp"

namespace forebay::detail {

inline constexpr unsigned slab_shift = 16;
inline constexpr std::size_t slab_bytes = std::size_t{1} << slab_shift;
// tcmalloc caches blocks up to 256 KiB for each thread. Doing so here raises the recorded traces' reserved
// bytes from 1.05 of their live bytes to 1.10 or more.
inline constexpr std::size_t largest_small_bytes = 32 * kib;
/// A slab's address is a multiple of this at least.
inline constexpr std::size_t slab_alignment = 4 * kib;

/// Eight classes for each doubling, in units of 64 bytes. A size that is a multiple of a power of two falls
/// in a class that is one too, so rounding the size is all that alignment takes.
using SizeClass = unsigned;
inline constexpr SizeClass class_count = 56;
inline constexpr std::size_t class_unit = 64;

struct ClassInfo {
  std::uint32_t reciprocal;  ///< `offset * reciprocal >> 32` is `offset / bytes` throughout a slab.
  std::uint16_t bytes;
  std::uint16_t slots;
  std::uint32_t cache_limit;  ///< The most blocks in one list of a thread's cache.
};

inline constexpr auto class_info = [] {
  std::array<ClassInfo, class_count> classes{};
  std::uint32_t bytes = 0;
  for (ClassInfo& each : classes) {
    bytes += std::max<std::uint32_t>(class_unit, std::bit_floor(bytes) / 8);
    const auto slots = static_cast<std::uint32_t>(slab_bytes / bytes);
    const auto reciprocal = static_cast<std::uint32_t>((std::uint64_t{1} << 32) / bytes + 1);
    each = {reciprocal, static_cast<std::uint16_t>(bytes), static_cast<std::uint16_t>(slots),
            std::clamp<std::uint32_t>(slots, 4, 128)};
  }
  return classes;
}();
static_assert(class_info.back().bytes == largest_small_bytes);

inline constexpr auto class_by_units = [] {
  std::array<std::uint8_t, largest_small_bytes / class_unit + 1> classes{};
  std::uint8_t size_class = 0;
  for (std::size_t units = 0; units < classes.size(); ++units) {
    if (units * class_unit > class_info[size_class].bytes) ++size_class;
    classes[units] = size_class;
  }
  return classes;
}();

/// `bytes` is a multiple of `class_unit`.
[[nodiscard]] inline SizeClass class_of(std::size_t bytes) noexcept {
  return class_by_units[bytes / class_unit];
}

/// A live small block's description, in one word so that one compare-and-swap decides a racing double free.
/// From the top: label, charged bytes in class units, requested bytes, flags.
struct SlotWord {
  std::uint64_t bits;

  [[nodiscard]] static SlotWord live(std::size_t requested, std::size_t charged, LabelId label) noexcept {
    return {(std::uint64_t{label} << 32 | requested << requested_shift) +
            ThreadUsage::weigh(charged, live_flag)};
  }
  [[nodiscard]] SlotWord with_flags(BlockFlags flags) const noexcept { return {(bits & ~flag_bits) | flags}; }

  [[nodiscard]] BlockFlags flags() const noexcept { return static_cast<BlockFlags>(bits & flag_bits); }
  [[nodiscard]] std::size_t charged() const noexcept {
    return (bits & charged_bits) >> ThreadUsage::byte_shift;
  }
  [[nodiscard]] std::size_t requested() const noexcept { return bits >> requested_shift & 0xffff; }
  [[nodiscard]] LabelId label() const noexcept { return static_cast<LabelId>(bits >> 32); }
  /// Of a block whose only flag is `live_flag`, which stands for the one block.
  [[nodiscard]] ThreadUsage::Weight weight() const noexcept {
    return static_cast<ThreadUsage::Weight>(bits & (charged_bits | flag_bits));
  }

  static constexpr std::uint64_t flag_bits = class_unit - 1;
  static constexpr unsigned requested_shift = 6;
  static constexpr std::uint64_t charged_bits = (0xffff & ~flag_bits) << ThreadUsage::byte_shift;
};

/// One small block.
struct Slot {
  /// A `SlotWord` while it is live. Otherwise its address, whose low bits read as no flags.
  std::atomic<std::uint64_t> word;
  union {
    Relaxed<Slot*> next;
    OwnerSlot owner;
  };

  /// Of a slot that is not live.
  [[nodiscard]] Address address() const noexcept { return word.load(std::memory_order_relaxed); }
};

/// Free slots of one class.
struct SlotList {
  Slot* head{};
  std::uint32_t count{};

  void push(Slot* slot) noexcept {
    slot->next = head;
    head = slot;
    ++count;
  }

  [[nodiscard]] Slot* pop() noexcept {
    FOREBAY_ASSERT(count != 0);
    Slot* const slot = head;
    head = slot->next;
    --count;
    return slot;
  }

  /// Moves up to `most` slots to a new list.
  [[nodiscard]] SlotList split(std::uint32_t most) noexcept {
    SlotList front;
    if (most >= count) {
      std::swap(front, *this);
    } else {
      while (front.count < most) front.push(pop());
    }
    return front;
  }
};

/// 64 KiB cut into blocks of one class. Its slots follow it in memory.
struct alignas(cache_line_bytes) Slab {
  Block* block{};
  SlotList free;
  // Among the slabs of its class that have a free slot.
  Slab* next{};
  Slab* previous{};
  Slab* next_emptied{};
  /// In stream-bound memory, the slab's stream. Its latest free in this slab is `block->sequence`.
  Timeline* home{};
  SizeClass size_class{};
  bool listed_as_emptied{};

  [[nodiscard]] Slot* slots() noexcept { return reinterpret_cast<Slot*>(this + 1); }
};

static_assert(sizeof(Slab) == cache_line_bytes && sizeof(Slot) == 16);

/// The slot that covers an address.
struct SlotRef {
  Slot* slot{};  ///< Null if there is none.
  Slab* slab{};
  SizeClass size_class{};
  std::uint32_t offset{};  ///< Of the address, within the block.
};

// A table entry is a slab's address, with its class in the low bits and a short reciprocal of the class's
// size in the unused high bits. A free then finds its slot with no load but the entry's.
inline constexpr unsigned entry_reciprocal_shift = 48;
inline constexpr unsigned entry_reciprocal_scale = 21;

[[nodiscard]] inline std::uintptr_t slab_entry(Slab* slab) noexcept {
  FOREBAY_ASSERT(address_of(slab) >> entry_reciprocal_shift == 0);
  const std::uintptr_t reciprocal = (1U << entry_reciprocal_scale) / class_info[slab->size_class].bytes + 1;
  return reciprocal << entry_reciprocal_shift | address_of(slab) | slab->size_class;
}

[[nodiscard]] inline Slab* slab_in(std::uintptr_t entry) noexcept {
  constexpr std::uintptr_t address_bits = (std::uintptr_t{1} << entry_reciprocal_shift) - alignof(Slab);
  return static_cast<Slab*>(pointer_to(entry & address_bits));
}

[[nodiscard]] inline SizeClass class_in(std::uintptr_t entry) noexcept {
  return static_cast<SizeClass>(entry % alignof(Slab));
}

/// Returns null unless a slot starts exactly at the offset. `info` describes the entry's size class.
[[nodiscard]] inline Slot* slot_starting_at(std::uintptr_t entry, const ClassInfo& info,
                                            std::size_t region_offset) noexcept {
  // The quotient is exact for a multiple of the size. The checks only feed branches, so nothing waits for
  // them.
  const std::uint64_t in_slab = region_offset % slab_bytes;
  const std::uint64_t index = in_slab * (entry >> entry_reciprocal_shift) >> entry_reciprocal_scale;
  if (entry == 0 || index * info.bytes != in_slab || index >= info.slots) [[unlikely]]
    return nullptr;
  Slot* const slot = slab_in(entry)->slots() + index;
  if (slot == nullptr) __builtin_unreachable();
  return slot;
}

[[nodiscard]] inline SlotRef slot_at(std::uintptr_t entry, std::size_t region_offset) noexcept {
  const SizeClass size_class = class_in(entry);
  const ClassInfo& info = class_info[size_class];
  const std::uint64_t in_slab = region_offset % slab_bytes;
  const std::uint64_t index = in_slab * info.reciprocal >> 32;
  if (entry == 0 || index >= info.slots) return {};
  Slab* const slab = slab_in(entry);
  return {slab->slots() + index, slab, size_class, static_cast<std::uint32_t>(in_slab - index * info.bytes)};
}

}  // namespace forebay::detail
