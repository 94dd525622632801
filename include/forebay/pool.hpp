#pragma once

#include <forebay/block.hpp>
#include <forebay/device.hpp>
#include <forebay/handle.hpp>
#include <forebay/stream.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

namespace forebay {

class Buffer;

enum class Strategy : std::uint8_t {
  heap,   ///< Blocks are cut from pages or segments, and merge when freed.
  exact,  ///< One driver allocation a block, reused by rounded size.
};

/// A field left empty takes its value from `FOREBAY_OPTIONS`, else the default in docs/options.md.
// The tag changes with the layout, so that a binary built for another one fails to link.
struct [[gnu::abi_tag("v2")]] PoolOptions {
  std::optional<std::size_t> limit{};  ///< The most bytes to hold from the driver.
  std::optional<Strategy> strategy{};
  std::optional<std::size_t> step{};  ///< Requests are rounded up to a multiple of this.
  std::optional<MemoryKind> memory{};
  std::optional<std::size_t> initial{};            ///< Bytes to take from the driver at creation.
  std::optional<std::size_t> release_threshold{};  ///< Idle bytes beyond this go back to the driver.
  std::optional<std::size_t> pending_limit{};  ///< Past this many bytes of unfinished frees, wait; not grow.
  std::optional<std::size_t> spill{};  ///< The most host memory for requests that would otherwise fail.

  /// Reads "limit=2GiB,strategy=exact". Throws `Error`, listing the known keys for an unknown one.
  [[nodiscard]] FOREBAY_API static PoolOptions parse(std::string_view text);
};

/// Exact whenever no call is in flight. docs/guide.md explains each.
struct PoolStats {
  std::uint64_t in_use_bytes{};
  std::uint64_t in_use_blocks{};
  std::uint64_t reserved_bytes{};
  std::uint64_t reserved_blocks{};
  std::uint64_t locked_bytes{};
  std::uint64_t locked_blocks{};
  std::uint64_t peak_in_use_bytes{};
  std::uint64_t peak_reserved_bytes{};
  std::uint64_t driver_calls{};
  std::uint64_t metadata_bytes{};  ///< Host memory that describes the pool's blocks.
};

/// What it has cost to put memory behind a pool's addresses.
struct PageStats {
  std::uint64_t handles_created{};  ///< Physical handles and whole driver allocations, so far.
  std::uint64_t moved_bytes{};      ///< Idle memory that was given another address, so far.
  /// The time that allocations have spent making room, at the limit or on a full device.
  std::uint64_t stall_nanoseconds{};
};

/// What of a pool is not on its device, or not this process's alone. `in_use_bytes` counts such blocks too,
/// and `reserved_bytes` does not count their memory unless it is the device's.
struct ElasticStats {
  std::uint64_t spilled_bytes{};  ///< The host's pages that it holds for want of the device's.
  std::uint64_t peak_spilled_bytes{};
  std::uint64_t spills{};          ///< The allocations that have spilled, so far.
  std::uint64_t host_bytes{};      ///< The pages of groups that live on the host.
  std::uint64_t sleeping_bytes{};  ///< The part of `in_use_bytes` that is asleep.
  std::uint64_t kept_bytes{};      ///< The host's memory that it holds for sleeping contents.
  std::uint64_t exported_blocks{};
};

/// The live blocks that carry one label.
struct LabelTotal {
  std::string_view label;
  std::size_t bytes{};  ///< As requested.
  std::size_t blocks{};
};

/// A stream-ordered allocator for one kind of memory on one device. A counted handle; when the last one goes,
/// so does all its memory, once queued work has finished with it. Every member is thread-safe.
/// Overloads without a stream use the device's default stream.
class FOREBAY_API Pool : public detail::Handle<forebay_pool> {
 public:
  using Handle::Handle;
  /// Throws `Error` for options that cannot work, and `OutOfMemory` if `initial` cannot be had.
  explicit Pool(const Device& device, const PoolOptions& options = {});
  /// The same from text such as "limit=2GiB,spill=8GiB".
  [[nodiscard]] static Pool from_options(const Device& device, std::string_view options);

  /// A block that work queued on `stream` from now on may use; the CPU may use host and pinned memory at
  /// once. Zero bytes give null. Throws `OutOfMemory`, or `Error` if the driver fails.
  [[nodiscard]] void* allocate(std::size_t bytes, const Stream& stream) const;
  [[nodiscard]] void* allocate(std::size_t bytes) const;
  /// Aligned to a power of two, up to 1 GiB, and never to less than the device's own alignment.
  [[nodiscard]] void* allocate_aligned(std::size_t bytes, std::size_t alignment, const Stream& stream) const;
  [[nodiscard]] void* allocate_aligned(std::size_t bytes, std::size_t alignment) const;

  /// A block that a counted handle owns and frees on `stream`; see buffer.hpp. An empty label means the
  /// thread's current one. Throws as `allocate` does, and `Error` for a borrowed stream.
  [[nodiscard]] Buffer buffer(std::size_t bytes, std::string_view label, const Stream& stream) const;
  [[nodiscard]] Buffer buffer(std::size_t bytes, std::string_view label = {}) const;

  /// Gives a block back, after the work queued on `stream` so far. Never waits, unless the driver does
  /// under a `release_threshold`, and does nothing for null.
  /// Throws `Error`, changing nothing, unless `pointer` is the start of one of this pool's live blocks,
  /// and no buffer's. Another stream than the allocation's must have waited for that one since, or the block
  /// must have a `record_use` of it: until then, the block's last owner may still be at work there.
  void free(void* pointer, const Stream& stream) const;
  void free(void* pointer) const;

  /// Waits for pending frees, empties every thread's cache, and returns all that it can to the driver.
  /// Throws `Error` if the driver fails, and inside a stream callback.
  void collect() const;

  /// Called with the bytes requested when all other recovery has failed, with no lock held. It frees what it
  /// can and returns true to have the allocation tried again. What it throws reaches the caller of
  /// `allocate`. An empty function removes it.
  void set_out_of_memory_handler(std::function<bool(std::size_t bytes)> handler) const;

  /// The most bytes that it holds from the driver; empty if only the device bounds it.
  [[nodiscard]] std::optional<std::size_t> limit() const noexcept;
  /// Gives back the idle memory beyond a lower limit, waiting for pending frees if it must. Throws `Error`,
  /// and keeps the old limit, if live blocks hold more than the new one. Empty or 0 is no limit.
  void set_limit(std::optional<std::size_t> bytes) const;
  /// The most host memory that requests which would fail may spill to; 0 is none.
  [[nodiscard]] std::size_t spill() const noexcept;
  /// Blocks that have spilled stay where they are. Throws `Error` where the device cannot map the host's
  /// pages.
  void set_spill(std::size_t bytes) const;
  [[nodiscard]] std::size_t step() const noexcept;
  /// Applies to later allocations. Throws `Error` for 0 or more than 1 GiB.
  void set_step(std::size_t bytes) const;

  [[nodiscard]] Device device() const noexcept;
  [[nodiscard]] MemoryKind memory() const noexcept;
  [[nodiscard]] PoolStats stats() const;
  [[nodiscard]] PageStats page_stats() const;
  [[nodiscard]] ElasticStats elastic_stats() const;
  /// Starts both peaks again from the present figures.
  void reset_peaks() const;
  /// The live and the locked blocks, by address.
  [[nodiscard]] std::vector<BlockInfo> blocks() const;
  /// The live bytes by label, largest first.
  [[nodiscard]] std::vector<LabelTotal> labels() const;
  /// Checks every invariant of the pool's metadata, and throws `Error` naming the first that is broken.
  /// It stops other threads' calls while it runs.
  void validate() const;
};

}  // namespace forebay
