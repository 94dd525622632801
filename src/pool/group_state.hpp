#pragma once

#include <forebay/group.hpp>

#include <atomic>
#include <memory>
#include <vector>

#include "pool/host_backup.hpp"
#include "pool/pool_state.hpp"

/// Each handle counts a reference to the pool too.
struct forebay_group {
  std::atomic<std::size_t> references{1};
};

namespace forebay::detail {

/// See named_groups.hpp.
struct GroupName {
  const char* const text;
  const GroupOptions options;
  /// For a pool that has no such group yet.
  std::atomic<bool> asleep{};
};

/// The heaps of one pool that sleep together: the group's own, its overflow heap, and those of the graphs
/// that were captured in it. Those heaps own this record, so it lasts as long as any of its blocks.
/// Thread-safe.
///
/// Once it is asleep, the host backup is the only valid copy. A physical handle that a failed unmap has left
/// behind is stale.
class GroupState final : public forebay_group, public std::enable_shared_from_this<GroupState> {
 public:
  /// The result holds one reference, but none to the pool yet.
  [[nodiscard]] static GroupState& create(PoolState& pool, const char* name, const GroupOptions& options,
                                          const GroupName* named = nullptr);
  /// Both return the pool's group of that name, which lasts as long as the pool. `named` creates it if need
  /// be.
  [[nodiscard]] static GroupState& named(PoolState& pool, const GroupName& name);
  [[nodiscard]] static GroupState* find(PoolState& pool, const GroupName& name) noexcept;
  /// Returns a copy of the name that lasts as long as the process. Throws `Error` for an invalid name or
  /// options.
  [[nodiscard]] static const char* checked_name(std::string_view name, const GroupOptions& options);

  /// Use `create`.
  GroupState(PoolState& pool, const char* name, PageKind pages, const GroupName* named) noexcept
      : pool_{pool}, name_{name}, pages_{pages}, named_{named} {}

  [[nodiscard]] PoolState& pool() const noexcept { return pool_; }
  [[nodiscard]] const char* name() const noexcept { return name_; }
  /// The heap to allocate in.
  [[nodiscard]] Heap& heap() const;
  /// Makes a heap that has no memory yet one of the group's.
  void add_heap(Heap& heap) FOREBAY_NO_ANALYSIS;
  /// Throws in a forked child, where shareable pages are the parent's and not a copy. `action` completes
  /// "cannot ... the group".
  void require_own_pages(std::string_view action) const;
  /// The last handle has gone.
  void close() noexcept;

  // sleep.cpp

  void sleep(Contents contents);
  [[nodiscard]] bool asleep() const noexcept { return sleep_state_ != SleepState::awake; }
  /// Releases the backup memory that is no longer needed, and the address ranges of blocks that were freed
  /// during the sleep.
  void collect();
  /// For a group that will never wake.
  void forget_contents() noexcept;

  // wake.cpp

  void wake();

 private:
  class TransitionLock;
  class Waking;

  /// The group's addresses that have memory behind them while it is awake.
  struct Backed {
    Span span;
    PageKind kind{};
  };

  // These need the pool's lock.
  template <class Visit>
  void for_each_heap(const Visit& visit) const FOREBAY_NO_ANALYSIS {
    for (Heap& each : pool_.storage().other_heaps) {
      if (each.group.get() == this) visit(each);
    }
  }
  /// The ranges whose contents must be preserved, in address order: live blocks, and freed ones that a graph
  /// may still read.
  [[nodiscard]] std::vector<Span> held() const;
  [[nodiscard]] std::vector<Backed> backed() const;
  void set_sleep_state(SleepState sleep_state) noexcept;
  void report(std::string_view what) const noexcept;
  /// Makes holes of the pages that no block needs. The group is asleep, and has no handle.
  void drop_free_pages();

  // These need the `TransitionLock`.
  void require_no_capture(std::string_view action) const;
  void begin_draining() FOREBAY_NO_ANALYSIS;
  void wait_for_work();
  /// Unmaps and releases the group's physical handles that end at or before `end`. No work may be using them.
  void unmap_until(Address end);
  void unmap_stale_handles();
  void become_awake() noexcept;

  PoolState& pool_;
  const char* const name_;
  const PageKind pages_;
  const GroupName* const named_;
  const std::uint32_t fork_depth_ = fork_depth();
  Heap* heap_{};
  Relaxed<SleepState> sleep_state_{};  // Changes under the pool's lock.

  /// The state of the `TransitionLock`: its holder's fork depth plus 1, or 0 if it is free.
  std::atomic<std::uint32_t> transition_{};
  // The `TransitionLock` guards these.
  HostBackup backup_{pool_};
  Contents contents_{};
  bool has_stale_handles_{};
  /// The regions that may still have physical handles mapped, in descending address order.
  std::vector<Span> mapped_;
};

/// Serialises a group's sleeps, wakes and collections. It is not a mutex, since it is held while the user's
/// handler runs and a fork must not wait for it.
class GroupState::TransitionLock {
 public:
  /// Waits for the lock, or throws if that could deadlock. `action` completes "cannot ... the group".
  TransitionLock(GroupState& group, std::string_view action);
  /// Tries the lock without waiting.
  explicit TransitionLock(GroupState& group) noexcept;
  TransitionLock(const TransitionLock&) = delete;
  TransitionLock& operator=(const TransitionLock&) = delete;
  ~TransitionLock();

  explicit operator bool() const noexcept { return taken_; }

 private:
  std::atomic<std::uint32_t>& transition_;
  bool taken_{};
};

[[nodiscard]] std::vector<std::shared_ptr<GroupState>> groups_of(PoolState& pool);

[[nodiscard]] inline GroupState& state_of(forebay_group* group) noexcept {
  return *static_cast<GroupState*>(group);
}

[[nodiscard]] inline GroupState& state_of(const Group& group) noexcept {
  return state_of(group.c_handle());
}

}  // namespace forebay::detail
