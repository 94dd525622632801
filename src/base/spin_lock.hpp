#pragma once

#include <atomic>

#include "base/annotations.hpp"

namespace forebay::detail {

/// Waits a little longer at each call: it spins, then yields, then sleeps.
class BackOff {
 public:
  void pause() noexcept;

 private:
  unsigned round_{};
};

/// A lock for critical sections of tens of nanoseconds. Under contention, its back-off lets one thread make
/// many calls in a row on warm cache lines. A mutex would move those lines between cores, and make a system
/// call, each time.
class FOREBAY_CAPABILITY SpinLock {
 public:
  void lock() noexcept FOREBAY_ACQUIRE() {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      lock_contended();
    }
  }
  void unlock() noexcept FOREBAY_RELEASE() { held_.store(false, std::memory_order_release); }

 private:
  void lock_contended() noexcept;

  std::atomic<bool> held_{};
};

}  // namespace forebay::detail
