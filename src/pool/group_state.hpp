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

/// Heaps of one pool that sleep together: its own, the one that it spills to, and those of the graphs that
/// were captured in it. They own this record, which so lasts as long as any of its blocks. Thread-safe.
///
/// Once it is asleep only the kept contents count, and any handle that a failure has left behind is waste.
class GroupState final : public forebay_group, public std::enable_shared_from_this<GroupState> {
 public:
  /// The result holds one reference, but none to the pool yet.
  [[nodiscard]] static GroupState& create(PoolState& pool, const char* name, const GroupOptions& options,
                                          const GroupName* named = nullptr);
  /// The pool's group of that name, which lasts as long as the pool. The first makes it if need be.
  [[nodiscard]] static GroupState& named(PoolState& pool, const GroupName& name);
  [[nodiscard]] static GroupState* find(PoolState& pool, const GroupName& name) noexcept;
  /// A copy that lasts as long as the process. Throws `Error` for a name or options that cannot work.
  [[nodiscard]] static const char* checked_name(std::string_view name, const GroupOptions& options);

  /// Use `create`.
  GroupState(PoolState& pool, const char* name, PageKind pages, const GroupName* named) noexcept
      : pool_{pool}, name_{name}, pages_{pages}, named_{named} {}

  [[nodiscard]] PoolState& pool() const noexcept { return pool_; }
  [[nodiscard]] const char* name() const noexcept { return name_; }
  /// The one to allocate in.
  [[nodiscard]] Heap& heap() const;
  /// Makes a heap that has no memory yet one of the group's.
  void add_heap(Heap& heap) FOREBAY_NO_ANALYSIS;
  /// A forked child has its parent's shareable pages, not a copy. `action` completes "cannot ... the group".
  void require_own_pages(std::string_view action) const;
  /// The last handle has gone.
  void close() noexcept;

  // sleep.cpp

  void sleep(Contents contents);
  [[nodiscard]] bool asleep() const noexcept { return sleep_state_ != SleepState::awake; }
  /// Gives back the host's memory that no contents need, and the addresses of what was freed in its sleep.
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
  /// The bytes whose values count, by address: live blocks, and freed ones that a graph may still read.
  [[nodiscard]] std::vector<Span> held() const;
  [[nodiscard]] std::vector<Backed> backed() const;
  void set_sleep_state(SleepState sleep_state) noexcept;
  void report(std::string_view what) const noexcept;
  /// Makes holes of the pages that no block needs. The group is asleep, and has no handle.
  void drop_free_pages();

  // These need the turn.
  void require_no_capture(std::string_view action) const;
  void begin_draining() FOREBAY_NO_ANALYSIS;
  void wait_for_work();
  /// Gives back its handles that end by `end`. No work uses them.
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

  /// One more than the fork depth of the thread whose turn it is to change the group; 0 for none.
  std::atomic<std::uint32_t> transition_{};
  // The turn guards these.
  HostBackup backup_{pool_};
  Contents contents_{};
  bool has_stale_handles_{};
  /// Its regions as it fell asleep, from the first that may still have handles, last first.
  std::vector<Span> mapped_;
};

/// One sleep, wake or collection of a group at a time. Not a mutex, since it is held while the user's handler
/// runs, and a fork must not wait for it.
class GroupState::TransitionLock {
 public:
  /// It waits, unless that could be for ever. `action` completes "cannot ... the group".
  TransitionLock(GroupState& group, std::string_view action);
  /// It does not wait.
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
