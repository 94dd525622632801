#include "base/spin_lock.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace forebay::detail {
namespace {

constexpr unsigned spinning_rounds = 6;
constexpr unsigned yielding_rounds = 8;
constexpr unsigned first_spin = 16;
constexpr unsigned longest_sleep_doublings = 6;

void relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

void BackOff::pause() noexcept {
  if (round_ < spinning_rounds) {
    for (unsigned spin = 0; spin < first_spin << round_; ++spin) relax();
  } else if (round_ < spinning_rounds + yielding_rounds) {
    std::this_thread::yield();
  } else {
    const unsigned doublings = std::min(round_ - spinning_rounds - yielding_rounds, longest_sleep_doublings);
    std::this_thread::sleep_for(std::chrono::microseconds{16U << doublings});
  }
  ++round_;
}

void SpinLock::lock_contended() noexcept {
  BackOff back_off;
  do {
    back_off.pause();
  } while (held_.load(std::memory_order_relaxed) || held_.exchange(true, std::memory_order_acquire));
}

}  // namespace forebay::detail
