#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "framework/block_table.hpp"

namespace forebay::detail::framework {

/// A block that has been freed, and that streams or a graph may still use.
struct Busy {
  Entry entry;
  std::size_t waits{};
};
using BusyBlock = std::list<Busy>::iterator;

/// What a private pool's heap is tagged with.
struct HeapOwner {
  PoolId pool;
  void* stream{};
};

/// One stream's part of a private pool. The heap retires with the last reference.
class PrivateHeap {
 public:
  PrivateHeap(std::shared_ptr<SharedPool> shared, PoolId id, Home& home, GroupState* group);
  PrivateHeap(const PrivateHeap&) = delete;
  PrivateHeap& operator=(const PrivateHeap&) = delete;
  ~PrivateHeap();

  [[nodiscard]] Heap& heap() const noexcept { return heap_; }

 private:
  const std::shared_ptr<SharedPool> shared_;
  const std::shared_ptr<Home> home_;
  Heap& heap_;
};

/// The mutex of its `PrivatePools` guards all but the id.
struct PrivatePool {
  const PoolId id;
  int references{};
  bool delegated{};
  bool lends{};
  /// The group that was current at its first use, since later requests may come from other threads.
  GroupState* group{};
  using Heaps = std::map<const Home*, std::shared_ptr<PrivateHeap>>;
  Heaps heaps{};
  Heaps awake_heaps{};  ///< For what must not sleep with the group.
};

/// Where a request goes. With no `pool`, it is the default heap. With a `pool` but no `heap`, it is a
/// delegated pool.
struct Destination {
  std::shared_ptr<PrivatePool> pool{};
  std::shared_ptr<PrivateHeap> heap{};
  GroupState* group{};
};

/// One framework's private pools, the *routes* that direct a stream's or a thread's allocations into them,
/// and the blocks whose free waits for a graph or for the end of a capture. Every member is thread-safe.
class PrivatePools : public std::enable_shared_from_this<PrivatePools> {
 public:
  explicit PrivatePools(std::shared_ptr<SharedPool> shared) noexcept : shared_{std::move(shared)} {}
  PrivatePools(const PrivatePools&) = delete;
  PrivatePools& operator=(const PrivatePools&) = delete;
  ~PrivatePools();

  /// Whether an allocation must consult this object.
  [[nodiscard]] bool is_busy() const noexcept { return busy_.load(std::memory_order_acquire); }

  void retain(PoolId id);
  void release(PoolId id);
  /// Runs `use` on the pool under the mutex. Throws `Error` if there is none.
  void with_pool(PoolId id, const std::function<void(PrivatePool&)>& use);
  [[nodiscard]] std::shared_ptr<PrivatePool> find(PoolId id);
  /// 0 if there is no such pool.
  [[nodiscard]] int references(PoolId id);

  /// True if it awaits a capture.
  bool begin_route(PoolId id, std::function<bool(void*)> filter, Home& current);
  void end_route(PoolId id);
  /// Ends this thread's routes whose capture failed, which PyTorch leaves open. False if there were none.
  bool end_failed_routes();

  /// Chooses by the routes. Failing that, and with `ask_driver`, it chooses by the stream's capture.
  [[nodiscard]] Destination destination_for(Home& home, bool ask_driver);
  [[nodiscard]] Destination destination_in(const std::shared_ptr<PrivatePool>& pool, Home& home);
  [[nodiscard]] Destination awake_destination_in(const std::shared_ptr<PrivatePool>& pool, Home& home);
  /// Whether a shortage could get memory from it.
  [[nodiscard]] bool has_reserves();
  /// Follows another framework's route for the stream's capture, so that its graphs share these temporaries
  /// too.
  [[nodiscard]] Destination destination_in_others_capture(Home& home) const;
  /// The stream's heaps in the pools that lend.
  [[nodiscard]] std::vector<Destination> lenders_for(const Home& home);
  /// The pool that lasts as long as the graph that the stream is being captured into; null outside a capture.
  [[nodiscard]] std::shared_ptr<PrivatePool> graph_of(const Home& home);
  /// The pool of a capture that this thread or that stream is in, as far as the routes show.
  [[nodiscard]] std::shared_ptr<PrivatePool> routed_capture_of(const Home& home);

  /// Keeps a block until its graphs have gone and no capture is open. `yields` lets a shortage take it first.
  void hold(BusyBlock block, bool yields);
  [[nodiscard]] std::vector<BusyBlock> take_released(bool shortage);
  /// Whether a graph that the driver kept has gone since this was last asked.
  [[nodiscard]] bool take_graph_destroyed();

 private:
  struct Route {
    std::shared_ptr<PrivatePool> pool;
    std::function<bool(void*)> filter;
    std::thread::id thread = std::this_thread::get_id();
    /// For a capture: where it began, and the streams that it has served.
    Home* captured{};
    std::vector<const Home*> joined{};
  };

  struct Held {
    BusyBlock block;
    bool yields{};
  };

  const std::shared_ptr<PrivatePool>& add_reference(PoolId id) FOREBAY_REQUIRES(mutex_);
  void drop_reference(PoolId id) FOREBAY_REQUIRES(mutex_);
  Destination heap_in(const std::shared_ptr<PrivatePool>& pool, Home& home) FOREBAY_REQUIRES(mutex_);
  Destination follow_routes(Home& home, bool captures_only);
  static void end_capture(Route& route) noexcept;
  void note_change() noexcept FOREBAY_REQUIRES(mutex_) {
    busy_ = !routes_.empty() || may_release_ || graph_destroyed_;
  }

  const std::shared_ptr<SharedPool> shared_;
  std::atomic<bool> busy_{};
  Mutex mutex_;
  std::map<PoolId, std::shared_ptr<PrivatePool>> pools_ FOREBAY_GUARDED_BY(mutex_);
  std::vector<Route> routes_ FOREBAY_GUARDED_BY(mutex_);
  /// Pools whose failed capture gave up its reference, which a late `end_route` must restore.
  std::multiset<PoolId> abandoned_ FOREBAY_GUARDED_BY(mutex_);
  std::vector<Held> held_ FOREBAY_GUARDED_BY(mutex_);
  bool may_release_ FOREBAY_GUARDED_BY(mutex_){};
  bool graph_destroyed_ FOREBAY_GUARDED_BY(mutex_){};
};

}  // namespace forebay::detail::framework
