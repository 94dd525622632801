#include "pipe/event_count.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <ctime>

#include "base/thread_state.hpp"

namespace forebay::detail {
namespace {

using std::chrono::nanoseconds;
using std::chrono::steady_clock;

/// Well inside what the clock can count.
constexpr Timeout longest_timed_wait = std::chrono::years{50};

}  // namespace

Deadline::Deadline(Timeout timeout) noexcept {
  if (timeout > longest_timed_wait) return;
  end_ = steady_clock::now() + std::chrono::ceil<nanoseconds>(std::max(timeout, Timeout{}));
}

Timeout Deadline::left() const noexcept {
  return end_ ? std::max<Timeout>(*end_ - steady_clock::now(), {}) : forever;
}

std::uint32_t EventCount::prepare_wait() noexcept {
  const std::uint32_t key = word_.fetch_or(has_waiters) | has_waiters;
  rcu_synchronize();
  return key;
}

void EventCount::sleep(std::uint32_t key, Timeout longest) noexcept {
  const auto count = std::chrono::ceil<nanoseconds>(std::min(longest, longest_timed_wait)).count();
  const timespec limit{.tv_sec = count / std::nano::den, .tv_nsec = count % std::nano::den};
  syscall(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, key, longest > longest_timed_wait ? nullptr : &limit);
}

// Wakes every waiter, since they may want different numbers of packets.
void EventCount::wake(const void* waiters) noexcept {
  syscall(SYS_futex, waiters, FUTEX_WAKE_PRIVATE, INT_MAX);
}

}  // namespace forebay::detail
