#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "device/timeline.hpp"
#include "pool/arenas.hpp"
#include "pool/quick_lists.hpp"

namespace forebay::detail {

/// A block that the user no longer has: large, or small if `block` is null.
struct Freed {
  Region* region{};
  Block* block{};
  SlotRef small;

  [[nodiscard]] std::size_t bytes() const noexcept {
    return block != nullptr ? block->bytes : class_info[small.size_class].bytes;
  }
};

/// Small blocks of one class, freed on one stream up to `sequence`.
struct Batch {
  SlotList slots;
  Sequence sequence{};
};

/// What an allocation is short of.
struct Shortage {
  Need need;
  bool small{};
  SizeClass size_class{};

  [[nodiscard]] RegionKind kind(const Traits& traits) const noexcept {
    if (small) return RegionKind::slabs;
    return traits.exact ? RegionKind::single_block : RegionKind::blocks;
  }
};

/// Stream order: holds each freed block in the lane of the stream that may still use it, until that work is
/// known to be done. It reads timelines but never calls a driver. The pool's lock guards it. If the host runs
/// out of memory, a block that was being released is still the caller's, and no other is lost.
class PendingFrees {
 public:
  explicit PendingFrees(Arenas& arenas) noexcept : arenas_{arenas} {}

  // These are for blocks of the main region, in memory that is neither bound to a stream nor poisoned.

  [[nodiscard]] bool has_room_for(const Block* block) const noexcept {
    return quick_lists_.has_room_for(block);
  }
  [[gnu::always_inline]] void make_room_for(const Block* block) {
    if (block->bytes >= QuickLists::big_bytes) {
      coalesce_big();
    } else if (!has_room_for(block)) {
      coalesce_medium();
    }
  }
  /// Takes a live block for which there is room, and puts its merge off.
  [[gnu::always_inline]] void push_quick(Block* block, Mark mark) noexcept {
    FOREBAY_ASSERT(arenas_.regions.in_main_blocks(block->address) && !arenas_.traits.stream_bound &&
                   !arenas_.traits.poisoned);
    block->flags = 0;
    quick_lists_.keep(block, mark);
    __builtin_prefetch(block->before, 1);
    __builtin_prefetch(block->after, 1);
  }
  /// One of the size that the timeline's stream can have at once; null if there is none.
  [[nodiscard, gnu::always_inline]] Block* take_quick(std::size_t bytes, const Timeline& timeline) noexcept {
    return quick_lists_.take(bytes, [&](const Block& freed) {
      if (freed.timeline == &timeline && !arenas_.traits.cpu_written) [[likely]]
        return true;
      return freed.sequence <= freed.timeline->completed();
    });
  }
  /// First merges the blocks that could stand in the way.
  [[nodiscard, gnu::always_inline]] Block* take_best_fit(std::size_t bytes, StreamListId stream_list) {
    coalesce_big();
    if (bytes >= QuickLists::huge_bytes && quick_lists_.has_medium()) coalesce_medium();
    return arenas_.blocks.take_best_fit(bytes, stream_list);
  }
  void coalesce_all();

  void release_slots(SizeClass size_class, SlotList slots, Mark mark);
  /// For any memory. Every mark must be complete before another stream has the block.
  void release(const Freed& freed, Mark mark);
  void release(const Freed& freed, std::vector<Mark> marks);
  /// Takes the block of a slab. `last_free` matters only where memory is bound to a stream.
  void release_slab(Block* block, Mark last_free);
  /// Returns empty slabs to their arena.
  void release_empty_slabs();
  /// Frees the lists of empty lanes.
  void shrink() noexcept;

  [[nodiscard]] bool has_batch(StreamListId stream_list, SizeClass size_class) const noexcept;
  /// Up to `most` small blocks that the lane's own stream may reuse.
  [[nodiscard]] Batch take_batch(StreamListId stream_list, SizeClass size_class, std::uint32_t most) noexcept;

  /// Readies what has become complete, in the `most` lanes that are next in turn.
  void retire(std::size_t most = SIZE_MAX);
  void retire(const std::vector<Mark>& polled);
  /// The ends of the `most` lanes that are next in turn and can be waited for, which then go to the back.
  void add_next_marks(std::vector<Mark>& marks, std::size_t most = SIZE_MAX,
                      StreamListId skipped = ready_list);
  /// The end of every lane, graphs' included.
  void add_all_marks(std::vector<Mark>& marks) const;
  [[nodiscard]] std::size_t active_lists() const noexcept { return active_.size(); }

  /// The bytes of the shortage's kind that wait for streams other than its own, and could be waited for.
  /// Only the host waits for a barrier.
  [[nodiscard]] std::size_t waiting_bytes(const Shortage& shortage, bool host_waits) const;
  /// The bytes that wait for several streams, or for an affine one that is gone.
  [[nodiscard]] std::size_t stranded_bytes() const;
  /// The end of a lane that a stream can wait for, and whose blocks would help; a default `Mark` if there is
  /// none.
  [[nodiscard]] Mark find_donor(const Shortage& shortage) const;
  /// Once the stream of `to` has been made to wait for `from`, gives it all that waited for `from`.
  void adopt(Mark from, Mark to);

  /// Whether a block in the lane with this sequence is sure to be readied once it is complete.
  [[nodiscard]] bool will_retire(StreamListId id, Sequence sequence) const noexcept {
    return id < stream_lists_.size() && stream_lists_[id].active && sequence > stream_lists_[id].retired &&
           sequence <= stream_lists_[id].newest;
  }
  void for_each_batch(const std::function<void(SizeClass, const SlotList&)>& visit) const;
  /// The unmerged blocks too.
  void for_each_unlisted(const std::function<void(const Freed&)>& visit) const;
  [[nodiscard]] std::size_t metadata_bytes() const noexcept;

  /// Work that an allocation waited for in vain. None waits of its own accord until it is done.
  Mark stalled;

 private:
  using Batches = std::array<std::vector<Batch>, class_count>;

  struct StreamList {
    Timeline* timeline{};
    Sequence newest{};
    Sequence newest_cross_stream{};
    Sequence retired{};
    bool active{};
    std::size_t batch_bytes{};
    std::uint64_t batch_classes{};  // A bit for each class that has a batch.
    std::unique_ptr<Batches> batches;
  };

  /// A block that waits for more than one stream, or for one that it is not bound to.
  struct CrossStreamFree {
    Freed freed;
    std::vector<Mark> marks;
  };

  StreamList& note(Timeline& timeline, Sequence sequence) {
    const StreamListId id = timeline.index();
    StreamList& stream_list =
        id < stream_lists_.size() && stream_lists_[id].active ? stream_lists_[id] : activate(timeline);
    stream_list.newest = std::max(stream_list.newest, sequence);
    return stream_list;
  }
  StreamList& activate(Timeline& timeline);
  Placement placement_behind(Timeline& timeline, Sequence sequence) {
    note(timeline, sequence);
    // An affine stream that absorbed ready memory would keep it from any others until the next barrier.
    const bool absorbs = has_had_several_streams_ ? can_donate(timeline) : timeline.waitable();
    return {timeline.index(), sequence, timeline.closed(), absorbs && !arenas_.traits.cpu_written};
  }

  [[gnu::always_inline]] void coalesce(Block* block) {
    if (block->sequence > block->timeline->completed()) {
      coalesce_pending(block);
    } else {
      arenas_.regions.block_table().withdraw(block);
      arenas_.blocks.release(block, {});
    }
  }
  void coalesce_pending(Block* block);
  void coalesce_medium();
  [[gnu::always_inline]] void coalesce_big() {
    quick_lists_.drain_big([&](Block* each) __attribute__((always_inline)) { coalesce(each); });
  }

  /// Takes the host memory that giving a block to the timeline's lane needs.
  void prepare(Arena& arena, Timeline& timeline);
  void release_stream_bound(Arena& arena, Block* block, Timeline& home, Sequence sequence);
  /// Frees a block whose last user is not its region's stream, if nothing else in the region is live or
  /// pending: the empty region then becomes that user's.
  bool release_with_region(const Freed& freed, Mark mark);
  /// False if the block must stay parked.
  bool try_release(CrossStreamFree& waiting);
  void release_cross_stream_frees();
  std::size_t& cross_stream_bytes_like(const Freed& freed) noexcept {
    return freed.block == nullptr ? cross_stream_small_bytes_ : cross_stream_large_bytes_;
  }
  /// Hands what the lane holds up to `sequence` to `to`. It cannot throw if `to` is complete.
  void transfer(StreamListId id, Sequence sequence, Mark to);
  void retire_list(StreamListId id);
  [[nodiscard]] bool holds_anything(StreamListId id) const noexcept;
  [[nodiscard]] bool waitable(StreamListId id) const noexcept {
    return stream_lists_[id].timeline->waitable();
  }
  [[nodiscard]] static bool can_donate(const Timeline& timeline) noexcept {
    return timeline.waitable() && !timeline.affine();
  }

  Arenas& arenas_;
  QuickLists quick_lists_;
  std::vector<StreamList> stream_lists_;
  std::deque<StreamListId> active_;  // The lanes that may hold unfinished frees, in the order of polling.
  std::vector<CrossStreamFree> cross_stream_frees_;
  std::size_t cross_stream_small_bytes_{};
  std::size_t cross_stream_large_bytes_{};
  bool cross_stream_progress_{};
  bool has_had_several_streams_{};
};

}  // namespace forebay::detail
