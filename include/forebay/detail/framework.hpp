#pragma once

#include <forebay/export.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

struct forebay_pool;

// What a framework such as PyTorch or CuPy expects of its allocator, over a pool. It is for the plug-ins that
// ship with the library, and changes with them. PyTorch's shim is compiled on the user's machine, maybe for
// the older ABI of libstdc++, so no string or list appears here.
namespace forebay::detail::framework {

/// Names a private pool, as in PyTorch. The default is the pool's own memory.
using PoolId = std::pair<unsigned long long, unsigned long long>;

struct Counter {
  std::int64_t allocated{};
  std::int64_t freed{};
  std::int64_t peak{};
  std::int64_t current{};
};

/// All, the small blocks that lie in slabs, and the rest.
using Counters = std::array<Counter, 3>;

/// A block is *allocated* until its free, and *active* until other streams have finished with it. Only whole
/// driver allocations count as segments, and only their gaps as inactive splits.
enum Metric : std::uint8_t {
  allocation,
  segment,
  active,
  inactive_split,
  allocated_bytes,
  reserved_bytes,
  active_bytes,
  inactive_split_bytes,
  requested_bytes,
  metric_count,
};

using Metrics = std::array<Counters, metric_count>;

struct Statistics {
  Metrics metrics{};
  std::vector<std::pair<PoolId, Counters>> reserved_by_pool{};
  std::int64_t retries{};  ///< Requests that had to make room.
  std::int64_t failures{};
  std::int64_t synchronizations{};
  std::int64_t growths{};
  std::int64_t releases{};
};

/// Where a call comes from. The framework alone reads these, and they may be dropped under a lock.
struct Origin {
  std::shared_ptr<void> frames{};
  std::shared_ptr<void> note{};
};

/// In the order of PyTorch's own.
enum class Action : std::uint8_t {
  allocate,
  free_requested,
  free_completed,
  segment_allocate,
  segment_free,
  segment_map,
  segment_unmap,
  snapshot,
  out_of_memory,
  annotate,
};

struct Event {
  Action action{};
  std::uintptr_t address{};  ///< For `out_of_memory`, the device's free bytes.
  std::size_t bytes{};
  void* stream{};
  PoolId pool{};
  std::int64_t microseconds{};  ///< Since 1970.
  Origin origin{};
};

struct HistoryOptions {
  std::size_t capacity{};  ///< 0 ends the history.
  bool clear{};
  bool frames{};            ///< Events keep their origin's frames, and not only live blocks.
  std::uint32_t skipped{};  ///< A bit for each `Action`.
};

struct BlockState {
  std::size_t bytes{};
  std::size_t requested{};
  bool allocated{};
  bool active{};
  std::shared_ptr<void> frames{};
};

/// A whole driver allocation or, if it is expandable, a run of mapped pages. Its blocks tile it.
struct Segment {
  std::uintptr_t address{};
  std::size_t bytes{};
  void* stream{};  ///< Only a private pool's segments belong to one.
  PoolId pool{};
  bool small{};
  bool expandable{};
  std::int32_t ordinal{};
  std::shared_ptr<void> frames{};
  std::vector<BlockState> blocks{};
};

/// A stream as the home of the blocks that are allocated on it. It may outlive that stream.
struct Home;
/// Which blocks of a private pool are live.
struct Checkpoint;

struct Call {
  const Origin* origin{};
  /// Has the driver asked whether the stream is being captured, though no capture has been announced.
  bool may_be_captured{};
  /// For an allocation, the address that it must have.
  void* address{};
  /// For a free, a further stream that may be using the block.
  Home* user{};
  /// Asked only in a group: whether the block is one that the framework keeps for all its work, and so must
  /// never sleep. It is given `caller`.
  bool (*is_frameworks_own)(const void* caller, std::size_t bytes){};
  const void* caller{};
};

/// One framework's blocks in one pool, under the stream-affine contract. Every member is thread-safe, and
/// throws as the pool does. A `void* stream` is the driver's handle.
class Allocator {
 public:
  virtual ~Allocator() = default;

  /// Another framework's allocator on the same pool and streams.
  [[nodiscard]] virtual std::shared_ptr<Allocator> sibling() = 0;
  [[nodiscard]] virtual forebay_pool* pool() const noexcept = 0;

  /// The same for every stream that has had this handle, as in PyTorch's own allocator.
  [[nodiscard]] virtual Home& home_of(void* stream) = 0;
  /// For one stream whose end the caller will know of. Its blocks keep it.
  [[nodiscard]] virtual std::shared_ptr<Home> new_home(void* stream) = 0;
  /// Stands for any stream, such as one that may be gone: a block that it uses waits for a barrier.
  [[nodiscard]] virtual Home& any_stream() noexcept = 0;

  /// Of at least a byte. Null if the request is routed to a delegated pool. In pinned memory a block has no
  /// home, and waits only for its uses.
  [[nodiscard]] virtual void* allocate(std::size_t bytes, Home& home, const Call& call) = 0;
  /// The bytes that the block counted for, or 0 if it is not this allocator's.
  virtual std::size_t free(void* block, const Call& call) noexcept = 0;
  /// The block's reuse will wait for all that the stream, of any device, has been given by the time of its
  /// free. False if no block of this allocator holds the address.
  virtual bool record_use(const void* address, Home& user) = 0;
  /// Gives the driver all that is idle, after waiting for it. Does nothing during a capture.
  virtual void empty_cache(const Origin* origin) = 0;
  /// The most that this framework may hold, beside the pool's own limit. `SIZE_MAX` is none.
  virtual void set_limit(std::size_t bytes) = 0;
  /// Counts the framework among the pool's users, as its first allocation does. Until then, the limits of
  /// the others bound the whole pool. It is for one that allocates from `pool()` itself.
  virtual void join_pool() = 0;
  /// From now on it is called, with no lock held, before a request that no cached block can serve.
  virtual void set_miss_handler(void (*handler)()) = 0;
  /// An estimate of the largest block that it could give.
  [[nodiscard]] virtual std::size_t available_bytes() = 0;

  // Private pools. One keeps its memory at the same addresses, and a block serves only that pool and its own
  // stream again, until the last reference goes. A barrier then frees its memory, and nobody waits for that.

  /// Adds a reference, making the pool if need be.
  virtual void retain_pool(PoolId id) = 0;
  virtual void release_pool(PoolId id) = 0;
  /// Gives the driver the idle memory of one that has lost its last reference. It waits only if there is any.
  virtual void empty_pool(PoolId id, const Origin* origin) = 0;
  [[nodiscard]] virtual int pool_references(PoolId id) = 0;
  /// Its blocks will be another allocator's.
  virtual void delegate_pool(PoolId id) = 0;
  /// Whether its free blocks may serve a request that would otherwise fail.
  virtual void lend_pool(PoolId id, bool lends) = 0;
  /// Adds a reference too. The latest route whose filter accepts a request's stream gets it. A filter that
  /// refuses `current`, the caller's stream, is taken to await that stream's capture, which is announced.
  /// Returns whether it is.
  virtual bool begin_route(PoolId id, std::function<bool(void* stream)> filter, void* current) = 0;
  virtual void end_route(PoolId id) = 0;

  /// Between these no barrier is taken. What is allocated or freed on a captured stream, with no route, is
  /// the graph's for as long as the driver keeps that.
  virtual void begin_capture(Home& home) = 0;
  virtual void end_capture(const Home& home) noexcept = 0;
  /// Whether a capture has been announced on the device.
  [[nodiscard]] virtual bool is_capturing() const noexcept = 0;

  [[nodiscard]] virtual std::vector<void*> live_blocks(PoolId id) = 0;
  [[nodiscard]] virtual std::shared_ptr<const Checkpoint> checkpoint(PoolId id) = 0;
  /// Makes exactly the checkpoint's blocks live. Gives those that were live before, and those that are now.
  virtual std::pair<std::vector<void*>, std::vector<void*>> restore(const Checkpoint& checkpoint,
                                                                    const Origin* origin) = 0;

  [[nodiscard]] virtual Statistics statistics() = 0;
  /// Counts what the allocator of the delegated pools holds now, against the limit too.
  virtual void count_delegated(const Metrics& now) = 0;
  virtual void reset_peaks() = 0;
  virtual void reset_totals() = 0;

  virtual void record_history(const HistoryOptions& options) = 0;
  [[nodiscard]] virtual std::vector<Event> history() = 0;
  /// Adds an event for a live block, and gives the frames of its allocation. False if there is none.
  virtual bool annotate(const void* block, const Origin* origin, std::shared_ptr<void>& frames) = 0;
  /// Those of one private pool, or all, by address.
  [[nodiscard]] virtual std::vector<Segment> snapshot(PoolId id) = 0;
  /// The first byte and the size of the segment that holds the address; null if there is none.
  [[nodiscard]] virtual std::pair<void*, std::size_t> segment_at(const void* address) = 0;
  /// It hears every event, under a lock, so it must not call the allocator. From now on the pool grows by
  /// whole segments, which the tracker may register with a library: they neither move nor change.
  virtual void add_tracker(std::function<void(const Event&)> tracker) = 0;
};

[[nodiscard]] FOREBAY_API std::shared_ptr<Allocator> make_allocator(forebay_pool* pool);

}  // namespace forebay::detail::framework
