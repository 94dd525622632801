#pragma once

#include <atomic>

namespace forebay::detail {

/// Waits a little longer at each call: it spins, then yields, then sleeps.
class BackOff {
 public:
  void pause() noexcept;

 private:
  unsigned round_{};
};

/// A lock for sections of tens of nanoseconds. Under contention its back-off lets one thread make many calls
/// in a row on warm cache lines, where a mutex would trade the lines, and a system call, on each.
class SpinLock {
 public:
  void lock() noexcept {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      lock_contended();
    }
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  void lock_contended() noexcept;

  std::atomic<bool> held_{};
};

}  // namespace forebay::detail
