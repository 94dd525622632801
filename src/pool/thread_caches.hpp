#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/thread_state.hpp"
#include "pool/thread_cache.hpp"

namespace forebay::detail {

/// The caches of one pool, and the pool's `Usage`, of which each holds a share.
class ThreadCaches {
 public:
  ThreadCaches(Storage& storage, Backlog& backlog, bool enabled, bool has_shortcuts) noexcept;

  /// Whether the thread's current cache is this pool's, and the caches are not stopped. That stays so to the
  /// end of a `ReadSection`.
  [[nodiscard]] bool is_current(const ThreadState& thread) const noexcept {
    return thread.cache_key == live_key_.load();
  }
  /// The same, where an unfenced section will do and the pool has nothing to add to a cached free.
  [[nodiscard]] bool has_shortcut(const ThreadState& thread) const noexcept {
    return thread.shortcut_key == live_key_.load();
  }
  /// Makes this pool's cache the thread's current one, creating it if need be. Null if the pool has no
  /// caches, or the host no memory for one. `pool` keeps this object alive. Call it without the pool's lock.
  template <class Owner>
  ThreadCache* select(ThreadState& thread, Owner& pool) {
    if (thread.cache_key == key_) return static_cast<ThreadCache*>(thread.cache);
    if (!enabled_) return nullptr;
    ThreadCache* const known = switch_to(thread);
    return known != nullptr ? known : create(thread, {pool.shared_from_this(), this});
  }

  /// Needs the pool's lock.
  [[nodiscard]] Usage& usage() noexcept { return usage_; }
  /// The cache of the lock's favourite, which is `alone`. Needs the lock.
  [[nodiscard]] ThreadCache& of_favourite() const noexcept { return *favourite_cache_; }

  // These count a large block, under the pool's lock. With several threads it is reported at once, so that
  // the peak is off by small blocks only.

  [[gnu::always_inline]] void count_allocation_alone(std::size_t charged, ThreadCache& cache) noexcept {
    cache.usage.add(ThreadUsage::weigh(charged, 0));
    ++usage_.blocks;
  }
  [[gnu::always_inline]] void count_free_alone(std::size_t charged, ThreadCache& cache) noexcept {
    cache.usage.subtract(ThreadUsage::weigh(charged, 0));
    --usage_.blocks;
  }
  [[gnu::always_inline]] void count_allocation(std::size_t charged, ThreadCache& cache) noexcept {
    cache.alone ? count_allocation_alone(charged, cache) : usage_.add(charged, &cache.usage);
  }
  [[gnu::always_inline]] void count_free(std::size_t charged, ThreadCache& cache) noexcept {
    cache.alone ? count_free_alone(charged, cache) : usage_.subtract(charged, &cache.usage);
  }

  /// With every thread's changes. Needs the pool's lock.
  [[nodiscard]] Usage total_usage() noexcept;

  /// Runs `action` under the pool's lock, while no thread is using its cache.
  template <class Action>
  void while_stopped(const Action& action) {
    stop();
    try {
      action();
    } catch (...) {
      resume();
      throw;
    }
    resume();
  }
  /// The two halves of that. `stop` returns with the lock held, and `resume` releases it.
  void stop() noexcept;
  void resume() noexcept;
  /// In a forked child, where only the forking thread has stopped them.
  void forget_other_stops() noexcept { stops_ = 1; }
  /// The caches, which must be stopped, are never used again.
  void stop_for_good() noexcept {
    ++stops_;
    storage_.lock.dismiss_favourite();
  }

  // These need the caches stopped.
  void spill_all();
  void reset_peak() noexcept;
  [[nodiscard]] const std::vector<std::unique_ptr<ThreadCache>>& all() const noexcept { return caches_; }

 private:
  class Attachment;

  ThreadCache* switch_to(ThreadState& thread) const noexcept;
  ThreadCache* create(ThreadState& thread, const std::shared_ptr<ThreadCaches>& self) noexcept;
  void add(ThreadState& thread, const std::shared_ptr<ThreadCaches>& self);
  void remove(ThreadCache* cache) noexcept;
  void end_solitude() noexcept;

  // `key_`, or while the caches are stopped a value that no thread has.
  std::atomic<std::uint64_t> live_key_;
  const std::uint64_t key_;
  const bool enabled_;
  const bool has_shortcuts_;
  Storage& storage_;
  Backlog& backlog_;

  alignas(cache_line_bytes) Usage usage_;
  ThreadCache* favourite_cache_{};
  std::size_t stops_{};
  bool has_refused_{};  // Some thread may be at work without a cache, so no other is alone.
  std::vector<std::unique_ptr<ThreadCache>> caches_;
};

}  // namespace forebay::detail
