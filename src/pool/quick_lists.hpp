#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "device/timeline.hpp"
#include "pool/block.hpp"

namespace forebay::detail {

/// Deferred coalescing: recently freed large blocks, listed by size. Most requests are for one of their
/// sizes, and coalescing a block only to split it off again would double the work. They remain `taken`, and
/// stay in their region's table with flags of 0. The pool's lock guards them.
///
/// Only one *big* block is kept, and only until the next request, since keeping more costs 5 to 15% in
/// memory. The *medium* ones cost nothing measurable, provided that they are coalesced before a *huge*
/// request is placed.
class QuickLists {
 public:
  static constexpr std::size_t big_bytes = 504 * kib;
  static constexpr std::size_t huge_bytes = 8 * mib;

  /// Returns the latest block of about this size if `usable` accepts it, and otherwise null.
  template <class Usable>
  [[nodiscard, gnu::always_inline]] Block* take(std::size_t bytes, const Usable& usable) noexcept {
    const std::size_t list = list_of(bytes);
    Block* const block = heads_[list];
    if (block == nullptr || block->bytes - bytes >= min_split_bytes || !usable(*block)) return nullptr;
    heads_[list] = block->next;
    ++room_[list == big_list ? 1 : 0];
    return block;
  }

  [[nodiscard]] bool has_room_for(const Block* block) const noexcept {
    return room_[block->bytes >= big_bytes ? 1 : 0] != 0;
  }
  [[gnu::always_inline]] void keep(Block* block, Mark mark) noexcept {
    FOREBAY_ASSERT(has_room_for(block) && block->state == Block::State::taken);
    const std::size_t list = list_of(block->bytes);
    --room_[list == big_list ? 1 : 0];
    block->timeline = mark.timeline;
    block->sequence = mark.sequence;
    block->next = std::exchange(heads_[list], block);
    used_ |= std::uint64_t{1} << list;
  }

  // These two pass blocks to `coalesce`. A block for which it throws stays in its list.

  template <class Coalesce>
  [[gnu::always_inline]] void drain_big(const Coalesce& coalesce) {
    if (heads_[big_list] == nullptr) return;
    coalesce(heads_[big_list]);
    heads_[big_list] = nullptr;
    room_[1] = 1;
  }
  template <class Coalesce>
  void drain_medium(const Coalesce& coalesce) {
    for (used_ &= ~(std::uint64_t{1} << big_list); used_ != 0; used_ &= used_ - 1) {
      for (Block*& head = heads_[std::countr_zero(used_)]; head != nullptr; ++room_[0]) {
        Block* const next = head->next;
        coalesce(head);
        head = next;
      }
    }
  }
  [[nodiscard]] bool has_medium() const noexcept { return room_[0] != max_blocks; }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (Block* each : heads_) {
      for (; each != nullptr; each = each->next) visit(each);
    }
  }

 private:
  static constexpr std::size_t max_blocks = 16;
  static constexpr std::size_t big_list = 63;

  static std::size_t list_of(std::size_t bytes) noexcept {
    return std::min(bytes / (big_bytes / big_list), big_list);
  }

  std::array<std::size_t, 2> room_{max_blocks, 1};  // For medium blocks, and for big ones.
  std::uint64_t used_{};                            // A bit for each list that may hold a block.
  std::array<Block*, big_list + 1> heads_{};
};

}  // namespace forebay::detail
