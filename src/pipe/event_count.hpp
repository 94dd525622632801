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

/// Lets threads sleep until something has changed. Ringing costs one load while nobody listens, because the
/// listener pays for the fence: make the change and call `take_waiters` inside one `RcuReadLock`. Where
/// threads need not fence themselves, a compiler barrier between the two is enough.
class EventCount {
 public:
  /// Look for the change after this, and `sleep` only if it is not there.
  [[nodiscard]] std::uint32_t prepare_wait() noexcept;
  /// Returns at once if the bell has rung since that `prepare_wait`. It may return early.
  void sleep(std::uint32_t key, Timeout longest) noexcept;

  /// Null, or what to pass to `wake`.
  [[nodiscard]] const void* take_waiters() noexcept {
    std::uint32_t seen = word_.load();
    return (seen & has_waiters) != 0 && word_.compare_exchange_strong(seen, seen + 1) ? &word_ : nullptr;
  }
  /// The bell may be gone by now.
  static void wake(const void* waiters) noexcept;

 private:
  /// The other bits count the rings.
  static constexpr std::uint32_t has_waiters = 1;

  std::atomic<std::uint32_t> word_{};
};

}  // namespace forebay::detail
