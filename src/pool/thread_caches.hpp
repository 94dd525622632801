#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/thread_state.hpp"
#include "pool/pool_lock.hpp"
#include "pool/thread_cache.hpp"

namespace forebay::detail {

/// The thread caches of one pool, and the pool's `Usage`, of which each cache holds a share.
///
/// *Stopping the caches.* A thread uses its own cache without a lock: it takes an `RcuReadLock`, and goes on
/// if the pool's live key is the one that it remembers. Otherwise it uses the cache under the pool's lock. To
/// empty other threads' caches, a thread replaces the key, waits for an RCU grace period and takes the lock.
/// Readers that saw the old key have then finished, and later ones see the new key and queue for the lock.
/// The wait is made without the lock, so two threads can be stopping at once. They are counted, and only the
/// last to resume restores the key. Otherwise a reader could start after the second thread's wait and before
/// its work. tests/protocols/stop_caches.pml checks this.
///
/// *The biased free.* A small block's state is one word. A free changes it by compare-and-swap, so exactly
/// one of two racing frees succeeds. While only one thread has used the pool nothing can race, so that
/// thread's cache is `biased`, and its free is a plain load and store under an `RcuReadLock`. Every other
/// thread registers under the pool's lock before it first touches such a word. If it finds a biased cache, it
/// stops the caches, clears the flag and resumes. The stop waits for any plain free that is under way, and a
/// later free sees the flag cleared. The flag stays set until that wait is over, so a third thread that
/// arrives meanwhile finds it and waits too. tests/protocols/biased_free.pml checks this.
class ThreadCaches {
 public:
  ThreadCaches(PoolLock& lock, PendingFrees& pending_frees, const Settings& settings) noexcept;
  /// An exiting thread returns its cache through this pointer, unless the pool has gone.
  void set_self(const std::shared_ptr<ThreadCaches>& self) noexcept { self_ = self; }

  /// Whether the thread's current cache is this pool's, and the caches are not stopped. The answer holds
  /// until the thread releases its `RcuReadLock`.
  [[nodiscard]] bool is_current(const ThreadState& thread) const noexcept {
    return thread.cache_key == live_key_.load();
  }
  /// Like `is_current`, but also requires that the mode is `fast` and that the thread needs no reader's
  /// fence.
  [[nodiscard]] bool has_fast_path(const ThreadState& thread) const noexcept {
    return thread.fast_path_key == live_key_.load();
  }
  /// Whether the thread may take the locked path. `thread` is null if it is not registered yet.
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
  /// The cache of the lock's bias owner. Needs the lock.
  [[nodiscard]] ThreadCache& of_bias_owner() const noexcept { return *biased_cache_; }

  // These count a large block, under the pool's lock. With several threads it is added to the pool's total at
  // once, so that only small blocks can make the peak inexact.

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

  /// The usage including every thread's unreported share. Needs the pool's lock.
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
  /// Sends every call down the slow path by keeping the caches stopped, or undoes that.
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
  // Some thread may be using the pool without a cache, so no cache may be biased.
  bool has_cacheless_thread_{};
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
