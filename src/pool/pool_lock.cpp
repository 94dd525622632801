#include "pool/pool_lock.hpp"

namespace forebay::detail {

void PoolLock::lock_by_spinning() noexcept {
  // The lock's holder may be waiting in `rcu_synchronize` for this thread.
  FOREBAY_ASSERT(current_thread == nullptr || current_thread->in_rcu_read.load() == 0);
  spin_.lock();
  FOREBAY_ASSERT(!held_by_spinning_ && (active_bias_ == nobody || active_bias_ == bias_owner_));
  if (bias_owner_ == address_of(current_thread)) {
    FOREBAY_ASSERT(!owner_inside_);  // The lock is not recursive.
    if (++streak_ == acquisitions_to_rebias) active_bias_ = bias_owner_;
  } else if (bias_owner_ != nobody) {
    streak_ = 0;
    if (active_bias_ != nobody) {
      active_bias_ = nobody;
      rcu_synchronize();
      for (BackOff back_off; __atomic_load_n(&owner_inside_.value, __ATOMIC_ACQUIRE);) back_off.pause();
    }
  }
  held_by_spinning_ = true;
}

}  // namespace forebay::detail
