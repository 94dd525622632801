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

/// A freed block. It is small if `block` is null.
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

/// What an allocation needs from an arena: a large block, or a slab for its size class.
struct Shortage {
  Need need;
  bool small{};
  SizeClass size_class{};

  [[nodiscard]] RegionKind kind(const Traits& traits) const noexcept {
    if (small) return RegionKind::slabs;
    return traits.exact ? RegionKind::single_block : RegionKind::blocks;
  }
};

/// Implements stream-ordered reuse. It keeps each freed block in the free list of the stream that may still
/// use it, until that work is known to be complete. It reads timelines but never calls a driver. The pool's
/// lock guards it. If the host runs out of memory, the block that was being released remains the caller's,
/// and no other is lost.
class PendingFrees {
 public:
  explicit PendingFrees(Arenas& arenas) noexcept : arenas_{arenas} {}

  // The quick lists. They serve blocks of the main region, in memory that is neither stream-bound nor
  // poisoned.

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
  /// Frees a live block without coalescing it. There must be room for it.
  [[gnu::always_inline]] void push_quick(Block* block, Mark mark) noexcept {
    FOREBAY_ASSERT(arenas_.regions.in_main_blocks(block->address) && !arenas_.traits.stream_bound &&
                   !arenas_.traits.poisoned);
    block->flags = 0;
    quick_lists_.keep(block, mark);
    __builtin_prefetch(block->before, 1);
    __builtin_prefetch(block->after, 1);
  }
  /// Returns a block of this size that the timeline's stream may reuse at once, or null.
  [[nodiscard, gnu::always_inline]] Block* take_quick(std::size_t bytes, const Timeline& timeline) noexcept {
    return quick_lists_.take(bytes, [&](const Block& freed) {
      if (freed.timeline == &timeline && !arenas_.traits.cpu_written) [[likely]]
        return true;
      return freed.sequence <= freed.timeline->completed();
    });
  }
  /// First coalesces the quick-list blocks that could make the fit worse.
  [[nodiscard, gnu::always_inline]] Block* take_best_fit(std::size_t bytes, StreamListId stream_list) {
    coalesce_big();
    if (bytes >= QuickLists::huge_bytes && quick_lists_.has_medium()) coalesce_medium();
    return arenas_.blocks.take_best_fit(bytes, stream_list);
  }
  void coalesce_all();

  void release_slots(SizeClass size_class, SlotList slots, Mark mark);
  /// Frees a block of any kind of memory. No other stream gets it until every mark is complete.
  void release(const Freed& freed, Mark mark);
  void release(const Freed& freed, std::vector<Mark> marks);
  /// Frees a slab's block. `last_free` matters only in stream-bound memory.
  void release_slab(Block* block, Mark last_free);
  /// Returns empty slabs to their arena.
  void release_empty_slabs();
  /// Frees the metadata of empty per-stream lists.
  void shrink() noexcept;

  [[nodiscard]] bool has_batch(StreamListId stream_list, SizeClass size_class) const noexcept;
  /// Takes up to `most` small blocks that the list's own stream may reuse.
  [[nodiscard]] Batch take_batch(StreamListId stream_list, SizeClass size_class, std::uint32_t most) noexcept;

  /// Moves completed frees to the ready list, from the first `most` streams in the polling order.
  void retire(std::size_t most = SIZE_MAX);
  void retire(const std::vector<Mark>& polled);
  /// Appends the latest free of each of the next `most` streams that can be waited for. Those streams go to
  /// the back of the polling order.
  void add_next_marks(std::vector<Mark>& marks, std::size_t most = SIZE_MAX,
                      StreamListId skipped = ready_list);
  /// Appends the latest free of every stream and graph.
  void add_all_marks(std::vector<Mark>& marks) const;
  [[nodiscard]] std::size_t active_lists() const noexcept { return active_.size(); }

  /// The bytes of the shortage's kind that are pending on other streams and could be waited for. Only the
  /// host can wait for a stream-affine free.
  [[nodiscard]] std::size_t waiting_bytes(const Shortage& shortage, bool host_waits) const;
  /// The bytes that no stream can reuse: cross-stream frees, and those of destroyed affine streams.
  [[nodiscard]] std::size_t stranded_bytes() const;
  /// Finds another stream that can be waited for and whose frees would help. Returns its latest free, or a
  /// default `Mark`.
  [[nodiscard]] Mark find_donor(const Shortage& shortage) const;
  /// Gives the stream of `to` everything that was pending on `from`. That stream must already wait for
  /// `from`.
  void adopt(Mark from, Mark to);

  /// Whether a block with this sequence number in this list is sure to become ready once it is complete.
  [[nodiscard]] bool will_retire(StreamListId id, Sequence sequence) const noexcept {
    return id < stream_lists_.size() && stream_lists_[id].active && sequence > stream_lists_[id].retired &&
           sequence <= stream_lists_[id].newest;
  }
  void for_each_batch(const std::function<void(SizeClass, const SlotList&)>& visit) const;
  /// Visits the freed blocks that are in no arena's list: cross-stream frees, and those in the quick lists.
  void for_each_unlisted(const std::function<void(const Freed&)>& visit) const;
  [[nodiscard]] std::size_t metadata_bytes() const noexcept;

  /// Work for which an allocation's wait timed out. Until it completes, allocations grow the pool instead of
  /// waiting.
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

  /// A freed block that waits for several streams, or for a stream that its segment is not bound to.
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
    // An affine stream that absorbed ready memory would keep it from other streams until the next device-wide
    // barrier.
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

  /// Preallocates the metadata for releasing a block to the timeline's list.
  void prepare(Arena& arena, Timeline& timeline);
  void release_stream_bound(Arena& arena, Block* block, Timeline& home, Sequence sequence);
  /// Frees a block whose last user is not its region's stream, provided that nothing else in the region is
  /// live or pending. The empty region is then bound to that user.
  bool release_with_region(const Freed& freed, Mark mark);
  /// Releases the block if at most one stream still uses it. Returns false if it must keep waiting.
  bool try_release(CrossStreamFree& waiting);
  void release_cross_stream_frees();
  std::size_t& cross_stream_bytes_like(const Freed& freed) noexcept {
    return freed.block == nullptr ? cross_stream_small_bytes_ : cross_stream_large_bytes_;
  }
  /// Moves the list's blocks up to `sequence` to the stream of `to`. It cannot throw if `to` is complete.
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
  std::deque<StreamListId> active_;  // The lists that may hold pending frees, in polling order.
  std::vector<CrossStreamFree> cross_stream_frees_;
  std::size_t cross_stream_small_bytes_{};
  std::size_t cross_stream_large_bytes_{};
  bool cross_stream_progress_{};
  bool has_had_several_streams_{};
};

}  // namespace forebay::detail
