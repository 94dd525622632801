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

/// What a higher layer keeps for one thread. It is destroyed on that thread, as the thread exits.
class ThreadAttachment {
 public:
  virtual ~ThreadAttachment() = default;
};

/// All that Forebay keeps for a thread. Records are reused, never freed, so any thread may walk them.
struct alignas(cache_line_bytes) ThreadState {
  /// Inside a `RcuReadLock`.
  std::atomic<std::uint8_t> in_rcu_read{};
  /// Without `membarrier`, readers pay for the fence.
  bool needs_reader_fence{};
  bool in_handler{};
  bool in_clean_up{};
  std::uint16_t callback_depth{};
  /// Written through `set_root`.
  LabelId label{};
  /// The pool cache that this thread used last. No pool has the key 0.
  std::uint64_t cache_key{};
  /// The same where the pool's shortcuts apply, and otherwise 0.
  std::uint64_t fast_path_key{};
  void* cache{};
  /// Records for buffers. They pass to the next thread with this record.
  void* spare_buffers{};
  std::uint32_t spare_buffer_count{};
  /// These pass on too. Each may be used only inside a `RcuReadLock`.
  std::array<std::atomic<LocalRefCount*>, 32> local_counts{};
  std::unique_ptr<ThreadAttachment> caches;
  /// Where Python and its GPU libraries put this thread's blocks. The pool's own routes never read it.
  GroupName* group{};
  const SpillDeferral* spill_deferral{};
  std::string last_error;
  /// The host had no memory for that message.
  bool last_error_lost{};
  /// The workspace of each scope that this thread has open, innermost last. Another thread may close one.
  std::vector<forebay_workspace*> scopes;
  SpinLock scopes_lock;

  /// For whoever serves this thread's page faults: its number in the kernel, and whose callback it is in.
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

/// If the host has no memory for a new thread's record, this takes one from a reserve, and past that waits.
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

/// While one is open, what its thread can reach is not freed or taken away. Opening one costs a plain store,
/// since `rcu_synchronize` pays for the fence. Sections are short, do not nest, and take no pool's lock.
class RcuReadLock {
 public:
  /// For a caller that reads nothing unless it finds that its thread need not fence itself.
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

/// Returns once every section that may have missed this thread's earlier stores has closed.
void rcu_synchronize() noexcept;

}  // namespace forebay::detail
