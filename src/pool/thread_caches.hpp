#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/thread_state.hpp"
#include "pool/pool_lock.hpp"
#include "pool/thread_cache.hpp"

namespace forebay::detail {

/// The caches of one pool, and the pool's `Usage`, of which each holds a share.
class ThreadCaches {
 public:
  ThreadCaches(PoolLock& lock, PendingFrees& pending_frees, const Settings& settings) noexcept;
  /// Through this a thread that exits gives its cache back, unless the pool has gone.
  void set_self(const std::shared_ptr<ThreadCaches>& self) noexcept { self_ = self; }

  /// Whether the thread's current cache is this pool's, and the caches are not stopped. That stays so to the
  /// end of a `RcuReadLock`.
  [[nodiscard]] bool is_current(const ThreadState& thread) const noexcept {
    return thread.cache_key == live_key_.load();
  }
  /// The same, if the fast path is open to the thread: the mode is fast, and an unfenced section will do.
  [[nodiscard]] bool has_fast_path(const ThreadState& thread) const noexcept {
    return thread.fast_path_key == live_key_.load();
  }
  /// Whether the locked path is open to the thread, which may have no record.
  [[nodiscard]] bool may_lock(const ThreadState* thread) const noexcept {
    return mode_ == Mode::fast && thread != nullptr && is_current(*thread);
  }
  /// Makes this pool's cache the thread's current one, creating it if need be. Null if the pool has no
  /// caches, or the host no memory for one.
  ThreadCache* select(ThreadState& thread) noexcept {
    if (thread.cache_key == key_) return static_cast<ThreadCache*>(thread.cache);
    if (mode_ == Mode::uncached) return nullptr;
    ThreadCache* const known = switch_to(thread);
    return known != nullptr ? known : create(thread);
  }

  /// Needs the pool's lock.
  [[nodiscard]] Usage& usage() noexcept { return usage_; }
  /// The cache of the lock's favourite, which is `biased`. Needs the lock.
  [[nodiscard]] ThreadCache& of_bias_owner() const noexcept { return *biased_cache_; }

  // These count a large block, under the pool's lock. With several threads it is reported at once, so that
  // the peak is off by small blocks only.

  [[gnu::always_inline]] void count_allocation_biased(std::size_t charged, ThreadCache& cache) noexcept {
    cache.usage.add(ThreadUsage::weigh(charged, 0));
    ++usage_.blocks;
  }
  [[gnu::always_inline]] void count_free_biased(std::size_t charged, ThreadCache& cache) noexcept {
    cache.usage.subtract(ThreadUsage::weigh(charged, 0));
    --usage_.blocks;
  }
  [[gnu::always_inline]] void count_allocation(std::size_t charged, ThreadCache& cache) noexcept {
    cache.biased ? count_allocation_biased(charged, cache) : usage_.add(charged, &cache.usage);
  }
  [[gnu::always_inline]] void count_free(std::size_t charged, ThreadCache& cache) noexcept {
    cache.biased ? count_free_biased(charged, cache) : usage_.subtract(charged, &cache.usage);
  }

  /// With every thread's changes. Needs the pool's lock.
  [[nodiscard]] Usage total_usage() noexcept;

  /// `stop` returns with the lock held and no thread using its cache, and `resume` undoes that.
  void stop() noexcept FOREBAY_NO_ANALYSIS;
  void resume() noexcept FOREBAY_NO_ANALYSIS;
  /// In a forked child, where only the forking thread has stopped them.
  void forget_other_stops() noexcept {
    stops_ = 1;
    fast_paths_disabled_ = false;
  }
  /// The caches, which must be stopped, are never used again.
  void stop_permanently() noexcept {
    ++stops_;
    lock_.clear_bias();
  }

  // These need the caches stopped.
  /// Sends every call by the slow path, as a stop that lasts, or ends that.
  void disable_fast_paths(bool closed) noexcept;
  void flush_all();
  void reset_peak() noexcept;
  [[nodiscard]] const std::vector<std::unique_ptr<ThreadCache>>& all() const noexcept { return caches_; }

 private:
  class Attachment;

  ThreadCache* switch_to(ThreadState& thread) const noexcept;
  ThreadCache* create(ThreadState& thread) noexcept;
  void add(ThreadState& thread);
  void remove(ThreadCache* cache) noexcept;
  void revoke_bias() noexcept;

  // `key_`, or while the caches are stopped a value that no thread has.
  std::atomic<std::uint64_t> live_key_;
  const std::uint64_t key_;
  const Mode mode_;
  const bool reuses_pending_;
  std::weak_ptr<ThreadCaches> self_;
  PoolLock& lock_;
  PendingFrees& pending_frees_;

  alignas(cache_line_bytes) Usage usage_;
  ThreadCache* biased_cache_{};
  std::size_t stops_{};
  bool fast_paths_disabled_{};
  bool has_cacheless_thread_{};  // Some thread may be at work without a cache, so no other is alone.
  std::vector<std::unique_ptr<ThreadCache>> caches_;
};

/// Holds the pool's lock, while no thread is using its cache.
class FOREBAY_SCOPED_CAPABILITY StoppedCaches {
 public:
  StoppedCaches(ThreadCaches& caches, [[maybe_unused]] PoolLock& lock) noexcept FOREBAY_ACQUIRE(lock)
      : caches_{caches} {
    caches.stop();
  }
  StoppedCaches(const StoppedCaches&) = delete;
  StoppedCaches& operator=(const StoppedCaches&) = delete;
  ~StoppedCaches() FOREBAY_RELEASE() { caches_.resume(); }

 private:
  ThreadCaches& caches_;
};

}  // namespace forebay::detail
