#pragma once

#include <forebay/pool.hpp>

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/biased_ref_count.hpp"
#include "pool/checking.hpp"
#include "pool/exports.hpp"
#include "pool/retention.hpp"
#include "pool/shared_uses.hpp"
#include "pool/spill.hpp"
#include "pool/supply.hpp"
#include "pool/teardown.hpp"

struct forebay_pool {
  forebay::detail::BiasedRefCount references;
};

namespace forebay::detail {

/// What the owner of a block keeps, so as to free it.
struct OwnedBlock {
  void* data;
  // One of these is null.
  Slot* slot;
  Block* block;
};

/// What a pool or one of its heaps has at one moment, by address.
struct PoolContents {
  struct Live {
    Address address{};
    std::size_t bytes{};
    LabelId label{};
    HeldLabel held_label{label};  ///< The list may outlast the block.

    auto operator<=>(const Live&) const = default;
  };

  std::vector<Live> blocks;
  std::vector<Span> segments;  ///< The addresses that have memory behind them.
  std::size_t reserved_bytes{};
};

/// Largest first.
[[nodiscard]] std::vector<LabelTotal> total_by_label(const std::vector<BlockInfo>& blocks);
/// As in: "halo" 4 KiB in 2 blocks.
[[nodiscard]] std::string describe(const LabelTotal& total);

/// A pool: heaps in a `Storage`, a page table behind a `Supply`, and the paths that a call takes through
/// them. Public handles count references, and the memory is released after the last. The record itself is a
/// `shared_ptr`, so that exiting threads and other pools can finish using it.
///
/// Each group of members is defined in the file that its heading names.
class PoolState final : public forebay_pool,
                        public BlockKeeper,
                        public std::enable_shared_from_this<PoolState> {
 public:
  using Handler = std::function<bool(std::size_t)>;

  // The fast path, the locked path and the slow path. Each passes what it cannot serve to the next, with
  // nothing changed.

  // fast_path.hpp
  [[nodiscard]] bool try_allocate_cached(std::size_t bytes, const StreamState& stream, void*& block) noexcept;
  [[nodiscard]] bool try_free_cached(Address address, const StreamState& stream) const noexcept;
  // locked_path.cpp
  [[nodiscard]] void* allocate_locked(std::size_t bytes, StreamState& stream);
  void free_locked(Address address, StreamState& stream);
  // allocate.cpp and free.cpp. An `alignment` of 1 asks for none beyond the device's.
  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment, StreamState& stream,
                               Heap* heap = nullptr);
  void free(Address address, StreamState& stream);

  void record_use(Address address, StreamState& stream) override;
  void set_locked(Address address, bool locked) override;
  void add_marks_of_uses(Address address, std::vector<Mark>& marks) override;
  [[nodiscard]] std::vector<Mark> marks_of_all_uses();
  [[nodiscard]] Shortage shortage_for(std::size_t bytes, const Request& request) const noexcept;

  // allocate.cpp: heaps other than the default one.

  [[nodiscard]] Heap& add_heap(bool pinned);
  /// Adds a pinned heap for a single stream.
  [[nodiscard]] Heap& add_exclusive_heap(std::shared_ptr<const void> tag);
  /// The heap is destroyed once its blocks are freed and its memory is released, which waits for `last_use`.
  void retire_heap(Heap& heap, Mark last_use = {}) noexcept;
  /// Null unless the heap can serve it from what it holds.
  [[nodiscard]] void* take_cached(std::size_t bytes, StreamState& stream, Heap& heap);
  /// Throws `Error` unless the stream may use that memory of the heap now.
  void allocate_at(Address address, std::size_t bytes, LabelId label, StreamState& stream, Heap* heap);

  // owners.cpp

  /// Allocates a block of at least one byte that `free` refuses, and for which a lookup returns `owner`.
  [[nodiscard]] OwnedBlock allocate_owned(std::size_t bytes, StreamState& stream, LabelId label, void* owner);
  [[nodiscard]] OwnedBlock allocate_owned_in(Heap& heap, std::size_t bytes, StreamState& stream,
                                             LabelId label, void* owner);
  void free_owned(const OwnedBlock& owned, StreamState& stream);

  // exports.cpp. An address is the start of a block.

  /// `fresh` becomes the block's secret, unless it has one.
  [[nodiscard]] ExportedBlock export_block(Address address, const Secret& fresh);
  void revoke_export(Address address);
  /// Adds an importer, and returns the range of the physical handles behind the block. It is empty for a
  /// stale ticket.
  [[nodiscard]] Span open_export(Address address, const Secret& secret);
  /// Describes as much of the start of `wanted` as one descriptor covers. Those pages belong to an open
  /// export.
  [[nodiscard]] SharedPages describe_export(const Span& wanted);
  void close_export(Address address);
  /// Counts the group's blocks that another process has imported, or has a ticket for.
  [[nodiscard]] std::size_t exports_in(const GroupState& group) const FOREBAY_REQUIRES(storage_.lock);

  // trim.cpp

  void collect();
  void set_limit(std::size_t bytes);
  /// Sets a second limit that only stops growth, and so may be below the bytes in use. `SIZE_MAX` means none.
  void set_ceiling(std::size_t bytes);
  /// Gives back what retired heaps no longer need, without waiting.
  void trim_retired_heaps();
  /// Releases idle memory beyond what may be retained, and poisons the frees that have completed.
  void trim() noexcept;
  /// Like `trim`, but also flushes the thread caches if too much is still idle, since each cached block can
  /// pin a page.
  void trim_thoroughly() noexcept;
  /// Releases all that it can without waiting, for another user of the device. Returns the bytes released.
  std::size_t yield_memory();
  /// Empties the quarantine, and returns all cached and completed frees to the arenas.
  void flush(bool may_call_driver);
  [[nodiscard]] std::vector<Mark> pending_marks();

  // inspect.cpp

  [[nodiscard]] PoolStats stats();
  [[nodiscard]] ElasticStats elastic_stats();
  void reset_peaks();
  [[nodiscard]] std::vector<BlockInfo> blocks();
  [[nodiscard]] std::vector<LabelTotal> labels();
  /// If `heap` is given, only its blocks and segments are listed.
  [[nodiscard]] PoolContents contents(const Heap* heap = nullptr);
  /// For an observer, which is called under the lock.
  [[nodiscard]] PoolContents contents_under_lock(const Heap* heap = nullptr) FOREBAY_NO_ANALYSIS;
  [[nodiscard]] std::size_t idle_bytes();
  struct Reclaimable {
    std::size_t idle_bytes;  ///< In handles or segments that no live block touches, pending frees included.
    std::size_t occupied_bytes;
  };
  /// It visits every block.
  [[nodiscard]] Reclaimable reclaimable();
  void validate();

  // failures.cpp
  [[noreturn]] void fail_out_of_memory(const Request& request, std::string_view cause,
                                       std::string_view advice);

  // lifetime.cpp

  /// The result holds one reference.
  [[nodiscard]] static PoolState* create(DeviceState& device, const PoolOptions& options);
  PoolState(DeviceState& device, const Settings& settings);
  /// Stops all allocation, and lists the work that the pool's memory must outlast.
  void close(std::vector<Mark>& work);
  [[nodiscard]] bool closed();
  void set_step(std::size_t bytes);
  void set_handler(Handler handler);
  [[nodiscard]] std::shared_ptr<const Handler> handler();
  void before_fork() noexcept FOREBAY_NO_ANALYSIS;
  void after_fork(bool in_child) noexcept FOREBAY_NO_ANALYSIS;

  [[nodiscard]] DeviceState& device() const noexcept { return storage_.device; }
  [[nodiscard]] const Settings& settings() const noexcept { return storage_.settings; }
  [[nodiscard]] Storage& storage() noexcept { return storage_; }
  [[nodiscard]] Supply& supply() noexcept { return supply_; }
  [[nodiscard]] Spill& spill() noexcept { return spill_; }
  [[nodiscard]] Teardown& teardown() noexcept { return teardown_; }
  /// Null outside checked mode.
  [[nodiscard]] Checking* checking() const noexcept { return checking_.get(); }
  /// Null unless the pool is of ordinary host memory and has no release threshold.
  [[nodiscard]] Retention* retention() const noexcept { return retention_.get(); }
  [[nodiscard]] std::size_t step() const noexcept { return step_.load(); }
  [[nodiscard]] std::optional<std::size_t> limit() const noexcept {
    const std::size_t bytes = supply_.pages.limit();
    return bytes != SIZE_MAX ? std::optional{bytes} : std::nullopt;
  }
  /// Null is the device's default stream.
  [[nodiscard]] StreamState& stream_or_default(forebay_stream* stream) const noexcept {
    // Loaded first and given even odds, so that the choice takes no branch.
    StreamState* const fallback = &default_stream_;
    const long given = __builtin_expect_with_probability(static_cast<long>(stream != nullptr), 1, 0.5);
    return *(given != 0 ? static_cast<StreamState*>(stream) : fallback);
  }

  /// Time that allocations have spent making room.
  std::atomic<std::uint64_t> stall_nanoseconds{};
  std::atomic<std::uint64_t> stalls{};
  /// How many more of a framework's changes of stream should record a barrier; see `Recovery::note_backlog`.
  std::atomic<int> early_barriers{};
  /// Asks a framework to free the blocks that it keeps until memory is short. Called with no lock held.
  std::atomic<void (*)()> frameworks_miss_handler{};
  /// The host memory that its groups hold as backups for sleeping.
  std::atomic<std::size_t> kept_bytes{};

 private:
  // locked_path.cpp. `timeline` is the stream's, and `cache` the calling thread's.
  void* allocate_unbiased(std::size_t bytes, StreamState& stream, std::size_t charged,
                          const Timeline& timeline);
  void free_unbiased(Address address, StreamState& stream, Timeline& timeline);
  /// The large block that starts at `address`, if its only flag is `live_flag`. Only the main region is
  /// searched.
  [[nodiscard]] Block* plain_block_at(Address address) const noexcept FOREBAY_REQUIRES(storage_.lock);
  void* place_and_unlock(std::size_t bytes, StreamState& stream, std::size_t charged,
                         const Timeline& timeline, ThreadCache& cache) FOREBAY_RELEASE(storage_.lock);
  void release_and_unlock(Block* block, Timeline& timeline, ThreadCache& cache)
      FOREBAY_RELEASE(storage_.lock);
  /// Frees a small block whose cache bin is full, or holds another stream's frees.
  void cache_and_unlock(Address address, StreamState& stream, Timeline& timeline)
      FOREBAY_RELEASE(storage_.lock);
  [[nodiscard]] bool trim_is_due(std::size_t freed, const ThreadCache* cache) noexcept
      FOREBAY_REQUIRES(storage_.lock) {
    return retention_ && retention_->after_free(
                             storage_.caches.usage().bytes_with(cache != nullptr ? &cache->usage : nullptr),
                             freed, supply_.pages.reserved_bytes());
  }

  // allocate.cpp
  Request prepare(std::size_t bytes, std::size_t alignment, StreamState& stream, Heap* heap);
  void announce(void* block, const Request& request, SharedUses::Prepared graph_use);

  // free.cpp. The first three return false if the block is not allocated.
  bool start_free(LiveBlock& block, const Position& position, ThreadCache* cache)
      FOREBAY_REQUIRES(storage_.lock);
  bool finish_free(LiveBlock& block, Mark mark, ThreadCache* cache) FOREBAY_REQUIRES(storage_.lock);
  bool change_lock(LiveBlock& block, bool locked, ThreadCache* cache) FOREBAY_REQUIRES(storage_.lock);
  [[noreturn]] void fail_bad_free(Address address) const;
  /// The stream's number, for the observer.
  [[nodiscard]] StreamNumber number_of(const Timeline* timeline) const noexcept {
    const bool is_default = timeline == nullptr || timeline == default_stream_.plain_timeline() ||
                            timeline->affine_to_default_stream();
    return is_default ? 0 : timeline->index() + 1;
  }

  // owners.cpp
  OwnedBlock own(void* data, std::size_t bytes, LabelId label, void* owner);

  // exports.cpp
  [[nodiscard]] bool is_imported(const LiveBlock& block) const noexcept FOREBAY_REQUIRES(storage_.lock);
  /// `action` completes "cannot ... 0x1234".
  [[nodiscard]] LiveBlock block_to_share(Address address, std::string_view action) const
      FOREBAY_REQUIRES(storage_.lock);

  // trim.cpp
  void wait_for_pending_frees();
  [[noreturn]] void refuse_limit(std::size_t bytes);
  [[nodiscard]] std::size_t excess_bytes();

  /// The rounding unit minus 1. For a step that is not a power of two, it makes every request too large for
  /// the fast and locked paths.
  std::atomic<std::size_t> rounding_mask_{};
  std::atomic<std::size_t> step_{};
  StreamState& default_stream_;
  const std::unique_ptr<Retention> retention_;
  Storage storage_;
  Supply supply_{storage_};
  SharedUses uses_ FOREBAY_GUARDED_BY(storage_.lock);
  std::shared_ptr<const Handler> handler_ FOREBAY_GUARDED_BY(storage_.lock);
  const std::unique_ptr<Checking> checking_;
  Teardown teardown_{*this};
  Spill spill_{*this};
  std::map<Address, Export> exports_ FOREBAY_GUARDED_BY(storage_.lock);
};

[[nodiscard]] inline PoolState& state_of(forebay_pool* pool) noexcept {
  return *static_cast<PoolState*>(pool);
}

[[nodiscard]] inline PoolState& state_of(const Pool& pool) noexcept {
  return state_of(pool.c_handle());
}

}  // namespace forebay::detail
