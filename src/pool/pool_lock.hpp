#pragma once

#include <atomic>
#include <cstdint>

#include "base/bytes.hpp"
#include "base/relaxed.hpp"
#include "base/spin_lock.hpp"
#include "base/thread_state.hpp"

namespace forebay::detail {

/// A spin lock that one thread, the *favourite*, can take with a plain store in place of an atomic exchange.
/// Any other suspends that with a `rcu_synchronize`, so none may be in a `RcuReadLock`. The favour returns
/// once the favourite has had the lock to itself for a while.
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
  /// The only way to lock before a fork, since after any other a thread may be half-way through this one.
  void lock_by_spinning() noexcept FOREBAY_ACQUIRE() FOREBAY_NO_ANALYSIS;

  // These two need the lock, taken by spinning.

  /// For the calling thread, which must not fence itself. All favourites share one flag, so the last one must
  /// have dismissed itself.
  void bias_to_caller() noexcept { active_bias_ = bias_owner_ = address_of(current_thread); }
  void clear_bias() noexcept { active_bias_ = bias_owner_ = nobody; }

  /// Turns in a row that bring the favour back. They lose several times what suspending it again costs.
  static constexpr std::uint32_t acquisitions_to_rebias = 16'384;

 private:
  static constexpr Address nobody = 1;

  alignas(cache_line_bytes) Relaxed<Address> active_bias_{
      nobody};  // `bias_owner_`, unless that is suspended.
  Relaxed<bool> owner_inside_{};

  alignas(cache_line_bytes) SpinLock spin_;
  // These change under `spin_`.
  bool held_by_spinning_{};
  std::uint32_t streak_{};
  Address bias_owner_{nobody};
};

}  // namespace forebay::detail
