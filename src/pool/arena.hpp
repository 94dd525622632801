#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "pool/block.hpp"
#include "pool/block_store.hpp"
#include "pool/free_lists.hpp"

namespace forebay::detail {

/// The block that a search must find.
struct Need {
  std::size_t bytes{};
  std::size_t alignment{};
  /// The per-stream free list that may be searched, besides the ready list.
  StreamListId stream_list{};
  std::size_t depth = usual_depth;
};

/// Which free list a freed block goes to. The default is the ready list.
struct Placement {
  StreamListId stream_list{};
  std::uint64_t sequence{};
  /// The stream's frees up to this sequence number have an event behind them, so they can complete before
  /// later ones.
  std::uint64_t closed{};
  /// Whether it may coalesce with ready neighbours. That pays only if its stream can reuse them at once.
  bool absorbs_ready{};
};

/// The pages that must be mapped to serve a `Need`, and where the block will then lie.
struct Growth {
  Block* hole{};
  Span fresh;
  Span block;
};

/// A best-fit allocator of address ranges: it splits regions into blocks, and coalesces them when they are
/// freed. It takes no lock and calls no driver.
class Arena {
 public:
  struct Rules {
    /// A region is one block, reused only for its own size.
    bool exact{};
    /// All of a region's free blocks stay in one stream's list until the region is empty.
    bool stream_bound{};
  };

  explicit Arena(Rules rules) noexcept : rules_{rules} {}

  /// Returns the whole region as one taken block.
  [[nodiscard]] Block* add_region(Address base, std::size_t bytes);
  /// Removes a region that is one free block or one hole.
  void remove_region(Block* whole) noexcept;

  /// Makes a stream take its own pending block even where a ready one fits better.
  void spare_ready(bool spares) noexcept { spares_ready_ = spares; }
  /// The common case: no further alignment, and neither of the `Rules`. Null if no single block fits.
  [[nodiscard]] Block* take_best_fit(std::size_t bytes, StreamListId stream_list);
  /// Returns null if no run of adjacent usable blocks is large enough, within the need's search depth.
  [[nodiscard]] Block* take(const Need& need);
  /// Returns null unless usable free blocks cover the range at `address`.
  [[nodiscard]] Block* take_at(Address address, const Need& need);
  [[nodiscard]] bool can_take(const Need& need) const;
  /// Whether taking over the list `donor` would help, if all the lists that `usable` accepts can be taken
  /// over too.
  [[nodiscard]] bool would_help(StreamListId donor, const Need& need,
                                const std::function<bool(StreamListId)>& usable) const;

  /// Preallocates the metadata for one `release` to the list and one `cut`, which then cannot throw.
  void prepare(StreamListId stream_list) {
    store_.top_up();
    lists_for(stream_list);
  }
  void prepare_cuts(std::size_t count) { store_.top_up(BlockStore::max_per_cut * count); }
  FreeLists& lists_for(StreamListId stream_list) {
    if (stream_list == ready_list) return ready_;
    return stream_list < stream_lists_.size() && stream_lists_[stream_list] ? *stream_lists_[stream_list]
                                                                            : add_stream_list(stream_list);
  }
  /// Frees a taken block, and returns the free block that it is now part of.
  Block* release(Block* block, const Placement& placement);
  /// Like `release`, given the free lists of a stream.
  Block* release_to_stream(FreeLists& lists, Block* block, const Placement& placement) noexcept;
  /// Removes the list's blocks up to `sequence`, and passes each to `receive`, which releases it to another
  /// list. In stream-bound memory, only whole regions are removed.
  void drain(StreamListId stream_list, std::uint64_t sequence, const std::function<void(Block*)>& receive);
  /// Takes part of a free block or of a hole.
  [[nodiscard]] Block* cut(Block* block, Span part);

  // Pages.

  /// Turns a taken block into a hole.
  void release_as_hole(Block* block) noexcept;
  /// Plans the growth that maps the fewest new pages. Empty if no hole is wide enough.
  [[nodiscard]] std::optional<Growth> plan_growth(const Need& need) const;

  [[nodiscard]] const Rules& rules() const noexcept { return rules_; }
  /// Null if the stream has never held a block.
  [[nodiscard]] const FreeLists* lists(StreamListId stream_list) const noexcept {
    if (stream_list == ready_list) return &ready_;
    return stream_list < stream_lists_.size() ? stream_lists_[stream_list].get() : nullptr;
  }
  [[nodiscard]] const FreeLists& holes() const noexcept { return holes_; }
  [[nodiscard]] std::size_t free_bytes(StreamListId stream_list) const noexcept {
    return lists(stream_list) != nullptr ? lists(stream_list)->bytes() : 0;
  }
  void for_each_stream_list(const std::function<void(StreamListId, const FreeLists&)>& visit) const;
  [[nodiscard]] std::size_t free_blocks() const;
  [[nodiscard]] bool empty() const noexcept { return store_.in_use() == 0; }
  /// Counts taken and free blocks, but not holes.
  [[nodiscard]] std::size_t block_count() const noexcept { return store_.in_use() - holes_.count(); }
  /// Frees the metadata of empty per-stream lists.
  void shrink() noexcept;
  [[nodiscard]] std::size_t metadata_bytes() const;

 private:
  /// Where a block would start, in the first of a run of free neighbours.
  struct Site {
    Block* first{};
    Address start{};
  };

  // A pending free is not coalesced with an older neighbour that exceeds both this ratio to it and this size.
  // That would delay the neighbour's reuse by other streams.
  static constexpr std::size_t max_coalesce_ratio = 8;
  static constexpr std::size_t always_coalesce_bytes = 2 * mib;

  FreeLists& add_stream_list(StreamListId stream_list);
  /// The lists that hold a free block.
  FreeLists& lists_of(const Block* block) noexcept {
    const StreamListId stream_list = block->stream_list;
    return stream_list == ready_list ? ready_ : *stream_lists_[stream_list];
  }

  [[nodiscard]] Block* best_fit(std::size_t bytes, StreamListId stream_list,
                                std::size_t depth) const noexcept;
  [[nodiscard]] Block* take_site(Site site, const Need& need);
  [[nodiscard]] Site find_site(const Need& need) const;
  [[nodiscard]] Site find_run(StreamListId seeds, const Need& need,
                              const std::function<bool(StreamListId)>& usable) const;
  [[nodiscard]] bool may_coalesce(const Block* neighbour, std::size_t bytes,
                                  const Placement& placement) const noexcept;
  /// A new taken block for the first `bytes` of `block`, whose own size the caller corrects.
  Block* split_front(Block* block, std::size_t bytes) noexcept;
  /// Unlinks and recycles a block's record, once a neighbour has absorbed its bytes.
  void unlink_record(Block* block) noexcept;
  Block* release_across_boundaries(FreeLists& lists, Block* block, const Placement& placement) noexcept;
  Block* coalesce_into(FreeLists& lists, Block* block, Block* before, Block* after) noexcept;

  const Rules rules_;
  bool spares_ready_{};
  BlockStore store_;
  std::vector<std::unique_ptr<FreeLists>> stream_lists_;
  FreeLists ready_;
  FreeLists holes_;
};

[[gnu::always_inline]] inline Block* Arena::best_fit(std::size_t bytes, StreamListId stream_list,
                                                     std::size_t depth) const noexcept {
  const FreeLists* const lists =
      stream_list < stream_lists_.size() ? stream_lists_[stream_list].get() : nullptr;
  Block* const ready = ready_.count() != 0 ? ready_.best_fit(bytes, depth) : nullptr;
  if (lists == nullptr) return ready;
  Block* const own = lists->best_fit(bytes, depth);
  return own != nullptr && (ready == nullptr || own->bytes <= ready->bytes || spares_ready_) ? own : ready;
}

[[gnu::always_inline]] inline Block* Arena::split_front(Block* block, std::size_t bytes) noexcept {
  Block* const front = store_.make();
  const Address address = block->address;
  front->address = address;
  front->bytes = bytes;
  front->before = block->before;
  front->after = block;
  front->state = Block::State::taken;
  if (block->before != nullptr) block->before->after = front;
  block->before = front;
  block->address = address + bytes;
  return front;
}

inline void Arena::unlink_record(Block* block) noexcept {
  if (block->before != nullptr) block->before->after = block->after;
  if (block->after != nullptr) block->after->before = block->before;
  store_.recycle(block);
}

[[gnu::always_inline]] inline Block* Arena::take_best_fit(std::size_t bytes, StreamListId stream_list) {
  FOREBAY_ASSERT(!rules_.exact && !rules_.stream_bound);
  Block* const best = best_fit(bytes, stream_list, usual_depth);
  if (best == nullptr) return nullptr;
  FreeLists& lists = lists_of(best);
  if (best->bytes - bytes < min_split_bytes) {
    lists.remove(best);
    best->state = Block::State::taken;
    return best;
  }
  store_.top_up();
  lists.resize(best, best->bytes - bytes);
  return split_front(best, bytes);
}

// `before` and `after` are the neighbours that are in `lists`, or null. A neighbour that grows keeps its
// record.
[[gnu::always_inline]] inline Block* Arena::coalesce_into(FreeLists& lists, Block* block, Block* before,
                                                          Block* after) noexcept {
  if (before == nullptr && after == nullptr) {
    lists.insert(block);
    return block;
  }
  std::size_t bytes = block->bytes;
  if (after != nullptr) {
    after->address = before != nullptr ? Address{before->address} : Address{block->address};
    if (before != nullptr) {
      bytes += before->bytes;
      lists.remove(before);
      unlink_record(before);
    }
  }
  Block* const kept = after != nullptr ? after : before;
  unlink_record(block);
  lists.resize(kept, kept->bytes + bytes);
  return kept;
}

[[gnu::always_inline]] inline Block* Arena::release_to_stream(FreeLists& lists, Block* block,
                                                              const Placement& placement) noexcept {
  FOREBAY_ASSERT(block->state == Block::State::taken && placement.stream_list != ready_list);
  const auto is_boundary = [&](const Block* each) {
    return each != nullptr &&
           (each->stream_list != placement.stream_list || each->sequence != placement.sequence);
  };
  Block* const before = is_free(block->before) ? block->before : nullptr;
  Block* const after = is_free(block->after) ? block->after : nullptr;
  if (is_boundary(before) || is_boundary(after)) return release_across_boundaries(lists, block, placement);
  block->state = Block::State::free;
  block->stream_list = placement.stream_list;
  block->sequence = placement.sequence;
  return coalesce_into(lists, block, before, after);
}

[[gnu::always_inline]] inline Block* Arena::release(Block* block, const Placement& placement) {
  FOREBAY_ASSERT(block->state == Block::State::taken && block->flags == 0);
  if (placement.stream_list != ready_list)
    return release_across_boundaries(lists_for(placement.stream_list), block, placement);
  const auto if_ready = [](Block* each) {
    return is_free(each) && each->stream_list == ready_list ? each : nullptr;
  };
  block->state = Block::State::free;
  block->stream_list = ready_list;
  return coalesce_into(ready_, block, if_ready(block->before), if_ready(block->after));
}

}  // namespace forebay::detail
