#include "pool/pool_lock.hpp"

namespace forebay::detail {

void PoolLock::lock_by_spinning() noexcept {
  spin_.lock();
  if (favourite_ == address_of(current_thread)) {
    if (++turns_ == turns_to_regain) favoured_ = favourite_;
  } else if (favourite_ != nobody) {
    turns_ = 0;
    if (favoured_ != nobody) {
      favoured_ = nobody;
      wait_for_readers();
      for (BackOff back_off; __atomic_load_n(&favourite_inside_.value, __ATOMIC_ACQUIRE);) back_off.pause();
    }
  }
  held_by_spinning_ = true;
}

}  // namespace forebay::detail
