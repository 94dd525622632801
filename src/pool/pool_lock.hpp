#pragma once

#include <atomic>
#include <cstdint>

#include "base/bytes.hpp"
#include "base/relaxed.hpp"
#include "base/spin_lock.hpp"
#include "base/thread_state.hpp"

namespace forebay::detail {

/// A spin lock that is biased towards one thread, which takes it with a plain store instead of an atomic
/// exchange.
///
/// The bias owner sets `owner_inside_`, and has the lock if `active_bias_` still names it. Any other thread
/// takes the spin lock, clears `active_bias_`, calls `rcu_synchronize` for its `membarrier`, and waits for
/// `owner_inside_` to clear. So no thread may take this lock under an `RcuReadLock`. This is Dekker's
/// algorithm with the revoking thread paying for both fences: either it sees the flag, or the owner's second
/// check sees that the bias has gone. From then on the owner takes the spin lock too. Only the owner restores
/// the bias, after a long run without contention. It does so under the spin lock, which is how it sees what
/// other threads wrote.
///
/// An owner whose bias was cleared by another thread may still be between its two checks, and will then set
/// and clear the flag. All owners share that flag, so a new one may be chosen only after the last has cleared
/// the bias itself, as it does when its thread exits. tests/protocols/pool_lock.pml checks the protocol.
class FOREBAY_CAPABILITY PoolLock {
 public:
  void lock() noexcept FOREBAY_ACQUIRE() FOREBAY_NO_ANALYSIS {
    if (!try_lock_biased(current_thread)) lock_by_spinning();
  }
  void unlock() noexcept FOREBAY_RELEASE() FOREBAY_NO_ANALYSIS {
    if (held_by_spinning_) {
      held_by_spinning_ = false;
      spin_.unlock();
    } else {
      unlock_biased();
    }
  }

  /// `caller` is null for a thread that has no record.
  [[nodiscard, gnu::always_inline]] bool try_lock_biased(const ThreadState* caller) noexcept
      FOREBAY_TRY_ACQUIRE(true) FOREBAY_NO_ANALYSIS {
    if (active_bias_ != address_of(caller)) [[unlikely]]
      return false;
    owner_inside_ = true;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (active_bias_ == address_of(caller)) [[likely]]
      return true;
    unlock_biased();
    return false;
  }
  [[gnu::always_inline]] void unlock_biased() noexcept FOREBAY_RELEASE() FOREBAY_NO_ANALYSIS {
    __atomic_store_n(&owner_inside_.value, false, __ATOMIC_RELEASE);
  }
  /// Locks without using the bias. A fork must lock this way, since it could otherwise copy the spin lock
  /// while another thread holds it.
  void lock_by_spinning() noexcept FOREBAY_ACQUIRE() FOREBAY_NO_ANALYSIS;

  // These two need the lock, taken by spinning.

  /// The calling thread must not need a reader's fence, and the previous owner must have cleared the bias
  /// itself.
  void bias_to_caller() noexcept { active_bias_ = bias_owner_ = address_of(current_thread); }
  void clear_bias() noexcept { active_bias_ = bias_owner_ = nobody; }

  /// Consecutive acquisitions by the owner before the lock is biased again. Together they cost several times
  /// as much as one more revocation would.
  static constexpr std::uint32_t acquisitions_to_rebias = 16'384;

 private:
  static constexpr Address nobody = 1;

  alignas(cache_line_bytes) Relaxed<Address> active_bias_{
      nobody};  // `bias_owner_`, or `nobody` while revoked.
  Relaxed<bool> owner_inside_{};

  alignas(cache_line_bytes) SpinLock spin_;
  // These change under `spin_`.
  bool held_by_spinning_{};
  std::uint32_t streak_{};
  Address bias_owner_{nobody};
};

}  // namespace forebay::detail
