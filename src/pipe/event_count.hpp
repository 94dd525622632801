#pragma once

#include <forebay/pipe.hpp>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

namespace forebay::detail {

class Deadline {
 public:
  explicit Deadline(Timeout timeout) noexcept;

  /// Zero once it has passed.
  [[nodiscard]] Timeout left() const noexcept;

 private:
  std::optional<std::chrono::steady_clock::time_point> end_;
};

/// An event count on a futex, which lets threads sleep until a condition that is checked without a lock
/// becomes true.
///
/// A waiter sets the waiters' bit, checks the condition, and sleeps only while the word is unchanged. A
/// notifier makes the condition true, and then increments the word and wakes the futex if the bit is set. A
/// wake-up would be lost if each missed the other's store, so both need a fence. The waiter pays for both
/// with `rcu_synchronize`, so notifying costs one load while nobody waits. The notifier must make its change
/// and call `take_waiters` under one `RcuReadLock`. Where `membarrier` works, a compiler barrier between the
/// two is enough.
class EventCount {
 public:
  /// Returns the key for `sleep`. Check the condition after this call, and sleep only if it is false.
  [[nodiscard]] std::uint32_t prepare_wait() noexcept;
  /// Returns at once if there has been a notification since `key` was taken. It may also return spuriously.
  void sleep(std::uint32_t key, Timeout longest) noexcept;

  /// Null, or what to pass to `wake`.
  [[nodiscard]] const void* take_waiters() noexcept {
    std::uint32_t seen = word_.load();
    return (seen & has_waiters) != 0 && word_.compare_exchange_strong(seen, seen + 1) ? &word_ : nullptr;
  }
  /// Static, since the event count may have been destroyed by now.
  static void wake(const void* waiters) noexcept;

 private:
  /// The other bits count the notifications.
  static constexpr std::uint32_t has_waiters = 1;

  std::atomic<std::uint32_t> word_{};
};

}  // namespace forebay::detail
