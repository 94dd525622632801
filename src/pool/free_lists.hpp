#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "pool/block.hpp"

namespace forebay::detail {

/// No block, and so no request, is as large as this.
inline constexpr std::size_t block_size_bound = std::size_t{1} << 47;

/// How far a search goes into each list, so that its time does not grow with the number of gaps. Only an
/// allocation that would otherwise fail goes further.
inline constexpr std::size_t usual_depth = 16;

/// Segregated free lists, as in TLSF: 16 lists for each power of two, and a bitmap of those that are not
/// empty.
class FreeLists {
 public:
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  [[nodiscard]] std::size_t count() const noexcept { return count_; }

  [[gnu::always_inline]] void insert(Block* block) noexcept {
    link(block, bin_of(block->bytes));
    bytes_ += block->bytes;
    ++count_;
  }

  [[gnu::always_inline]] void remove(Block* block) noexcept {
    FOREBAY_ASSERT(block->state != Block::State::taken && block->bin == bin_of(block->bytes));
    unlink(block);
    bytes_ -= block->bytes;
    --count_;
  }

  /// Cheaper than `remove` and `insert`: a large block that gains or loses a little stays in its list.
  [[gnu::always_inline]] void resize(Block* block, std::size_t bytes) noexcept {
    bytes_ += bytes - block->bytes;
    block->bytes = bytes;
    if (const unsigned bin = bin_of(bytes); bin != block->bin) {
      unlink(block);
      link(block, bin);
    }
  }

  /// A fit from the first list that has one; the blocks of a list differ by 6% at most. Null if nothing fits,
  /// or only blocks beyond `depth`.
  [[nodiscard, gnu::always_inline]] Block* best_fit(std::size_t bytes, std::size_t depth) const noexcept {
    const unsigned own = bin_of(bytes);
    Block* each = heads_[own];
    if (each != nullptr) {
      if (each->bytes >= bytes) return each;
      // Only one more block is tried at first, since each costs a cache miss in a large heap.
      each = each->next;
      if (each != nullptr && each->bytes >= bytes) return each;
    }
    if (const unsigned larger = occupied_from(own + 1); larger != bin_count) [[likely]]
      return heads_[larger];
    for (; each != nullptr && depth != 0; each = each->next, --depth) {
      if (each->bytes >= bytes) return each;
    }
    return nullptr;
  }

  /// The first block of at least `bytes` that `wanted` accepts, roughly smallest first. `wanted` may remove
  /// the block that it is given, and no other.
  template <class Wanted>
  // NOLINTNEXTLINE(modernize-use-nodiscard): it also serves as a loop that can stop early
  Block* find(std::size_t bytes, const Wanted& wanted, std::size_t depth = SIZE_MAX) const {
    for (unsigned bin = occupied_from(bin_of(bytes)); bin != bin_count; bin = occupied_from(bin + 1)) {
      std::size_t left = depth;
      for (Block *each = heads_[bin], *next = nullptr; each != nullptr && left != 0; each = next, --left) {
        next = each->next;
        if (each->bytes >= bytes && wanted(each)) return each;
      }
    }
    return nullptr;
  }

  template <class Visit>
  void for_each(const Visit& visit, std::size_t depth = SIZE_MAX) const {
    const auto go_on = [&](Block* each) {
      visit(each);
      return false;
    };
    find(smallest_bytes, go_on, depth);
  }

  [[nodiscard]] Block* exact_fit(std::size_t bytes, std::size_t alignment) const noexcept {
    Block* each = heads_[bin_of(bytes)];
    while (each != nullptr && (each->bytes != bytes || each->address % alignment != 0)) each = each->next;
    return each;
  }

  [[nodiscard]] static constexpr unsigned bin_of(std::size_t bytes) noexcept {
    const auto shift = static_cast<unsigned>(63 - std::countl_zero(bytes | 1)) - bin_bits;
    return (shift << bin_bits) + static_cast<unsigned>(bytes >> shift) - first_bin;
  }

  static constexpr std::size_t smallest_bytes = 64;

 private:
  static constexpr unsigned bin_bits = 4;
  static constexpr unsigned first_bin = 3 << bin_bits;  // What `bin_of` would give for 64 bytes.
  static constexpr unsigned bin_count = 11 * 64;

  [[nodiscard, gnu::always_inline]] unsigned occupied_from(unsigned bin) const noexcept {
    std::size_t word = bin / 64;
    if (const std::uint64_t bits = occupied_[word] >> (bin % 64); bits != 0)
      return bin + static_cast<unsigned>(std::countr_zero(bits));
    while (occupied_[++word] == 0) {
    }
    return static_cast<unsigned>(word * 64 + std::countr_zero(occupied_[word]));
  }

  [[gnu::always_inline]] void link(Block* block, unsigned bin) noexcept {
    Block* const head = heads_[bin];
    block->bin = static_cast<std::uint16_t>(bin);
    block->next = head;
    block->previous = nullptr;
    heads_[bin] = block;
    if (head != nullptr) {
      head->previous = block;
    } else {
      occupied_[bin / 64] |= std::uint64_t{1} << (bin % 64);
    }
  }

  [[gnu::always_inline]] void unlink(const Block* block) noexcept {
    Block* const previous = block->previous;
    if (block->next != nullptr) block->next->previous = previous;
    if (previous != nullptr) {
      previous->next = static_cast<Block*>(block->next);
      return;
    }
    const unsigned bin = block->bin;
    heads_[bin] = block->next;
    if (block->next != nullptr) return;
    occupied_[bin / 64] &= ~(std::uint64_t{1} << (bin % 64));
  }

  std::size_t bytes_{};
  std::size_t count_{};
  // The bit after the last list's is set, to end a search.
  std::array<std::uint64_t, bin_count / 64 + 1> occupied_{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
  std::array<Block*, bin_count> heads_{};
};

static_assert(FreeLists::bin_of(FreeLists::smallest_bytes) == 0);
static_assert(FreeLists::bin_of(2 * block_size_bound) + 1 < 11 * 64);

}  // namespace forebay::detail
