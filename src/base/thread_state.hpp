#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/assert.hpp"
#include "base/bytes.hpp"
#include "base/labels.hpp"
#include "base/spin_lock.hpp"

struct forebay_workspace;

namespace forebay::detail {

class LocalRefCount;
class SpillDeferral;
struct GroupName;

/// Per-thread data of a higher layer. It is destroyed on its thread, when the thread exits.
class ThreadAttachment {
 public:
  virtual ~ThreadAttachment() = default;
};

/// Forebay's per-thread state. Records are reused but never freed, so any thread may walk the list of them.
struct alignas(cache_line_bytes) ThreadState {
  /// Nonzero while the thread holds an `RcuReadLock`.
  std::atomic<std::uint8_t> in_rcu_read{};
  /// True where `membarrier` is unavailable, so that readers must fence themselves.
  bool needs_reader_fence{};
  bool in_handler{};
  bool in_clean_up{};
  std::uint16_t callback_depth{};
  /// Written through `set_root`.
  LabelId label{};
  /// The pool cache that this thread used last. No pool has the key 0.
  std::uint64_t cache_key{};
  /// Equal to `cache_key` if that pool's fast paths are enabled, and otherwise 0.
  std::uint64_t fast_path_key{};
  void* cache{};
  /// Spare buffer records. The next thread that gets this `ThreadState` inherits them.
  void* spare_buffers{};
  std::uint32_t spare_buffer_count{};
  /// Inherited likewise. An entry may be dereferenced only under an `RcuReadLock`.
  std::array<std::atomic<LocalRefCount*>, 32> local_counts{};
  std::unique_ptr<ThreadAttachment> caches;
  /// The group in which Python and the GPU plug-ins place this thread's blocks. The pool itself never reads
  /// it.
  GroupName* group{};
  const SpillDeferral* spill_deferral{};
  std::string last_error;
  /// There was no host memory to store the last error's message.
  bool last_error_lost{};
  /// The workspace of each scope that this thread has open, innermost last. Another thread may close one.
  std::vector<forebay_workspace*> scopes;
  SpinLock scopes_lock;

  /// For the page-fault handler: the kernel's id of this thread, and the stream whose callback it is running.
  std::atomic<int> kernel_tid{};
  std::atomic<const void*> callback_stream{};

  /// The epoch of labels in which its `BorrowedLabels` began, or 0.
  std::atomic<std::uint32_t> borrows_labels_since{};

  std::atomic<bool> taken{};
  ThreadState* next{};
};

// The library's only thread-local variable: initial-exec space is scarce in a library that is loaded late.
[[gnu::tls_model("initial-exec")]] extern __thread ThreadState* current_thread;

[[nodiscard]] ThreadState& register_thread() noexcept;
[[nodiscard]] ThreadState& register_thread_or_throw();

/// If the host has no memory for a new thread's record, this takes one from a fixed reserve. Once that is
/// empty, it waits.
[[nodiscard]] inline ThreadState& this_thread() noexcept {
  ThreadState* const state = current_thread;
  return state != nullptr ? *state : register_thread();
}

/// For a call that allocates. It throws `std::bad_alloc`, and leaves the reserve to calls that cannot fail.
[[nodiscard]] inline ThreadState& this_thread_or_throw() {
  ThreadState* const state = current_thread;
  return state != nullptr ? *state : register_thread_or_throw();
}

[[nodiscard]] inline bool in_stream_callback() noexcept {
  return current_thread != nullptr && current_thread->callback_depth != 0;
}

/// The start of the list of all records, vacant ones too.
[[nodiscard]] ThreadState* first_thread() noexcept;

/// The `callback_stream` of another thread, which is stopped; null if it is in no callback.
[[nodiscard]] const void* callback_stream_of(int kernel_tid) noexcept;

/// A read-side critical section of read-copy-update (RCU). While it is held, nothing that its thread can
/// reach is freed. It must be short, must not nest, and must not wait for a pool's lock.
///
/// A reader sets its flag, loads a pointer, uses the object and clears the flag. A writer unpublishes the
/// pointer, waits in `rcu_synchronize` until it has seen every flag clear, and then owns the object. Each
/// side stores one word and loads the other's, so each could miss a store that is still in the other's store
/// buffer. The usual cure is a fence on both sides. Readers are frequent and writers are rare, so the writer
/// calls `membarrier` instead, which makes every thread execute a fence. A reader that executes it after
/// setting its flag is seen, and the writer waits. A reader that executes it earlier loads the pointer later
/// still, and finds it gone. The flag is cleared by a release store, so the writer also sees everything that
/// the reader wrote.
///
/// Without `membarrier`, the reader sets its flag with an exchange and the writer reads it by adding 0, which
/// are both full fences. tests/protocols/rcu.pml checks both variants.
class RcuReadLock {
 public:
  /// Skips the fallback fence. The caller must read no shared data unless `needs_reader_fence` is false.
  static constexpr struct Unfenced {
  } unfenced{};

  RcuReadLock(ThreadState& thread, Unfenced /*unused*/) noexcept : thread_{thread} {
    FOREBAY_ASSERT(thread.in_rcu_read.load() == 0);
    thread.in_rcu_read.store(1, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  explicit RcuReadLock(ThreadState& thread) noexcept : RcuReadLock{thread, unfenced} {
    if (thread.needs_reader_fence) [[unlikely]] {
      thread.in_rcu_read.exchange(1);
    }
  }
  RcuReadLock(const RcuReadLock&) = delete;
  RcuReadLock& operator=(const RcuReadLock&) = delete;
  ~RcuReadLock() { thread_.in_rcu_read.store(0, std::memory_order_release); }

 private:
  ThreadState& thread_;
};

/// Waits for an RCU grace period: every reader that may have missed this thread's earlier stores has
/// finished.
void rcu_synchronize() noexcept;

}  // namespace forebay::detail
