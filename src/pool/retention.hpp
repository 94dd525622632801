#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "base/bytes.hpp"
#include "base/relaxed.hpp"
#include "device/deferred_task.hpp"

namespace forebay::detail {

class PoolState;

/// How much idle memory a pool keeps when the rest of the process competes for it.
///
/// At first it keeps little, so frees release memory as they do under `malloc`. A pool that must take back
/// what it has just released is serving a loop, and from then on keeps all that it has taken. That is its
/// *floor*. The floor drops when the loop ends, and by as much as the rest of the process grows.
class Retention final : DeferredTask {
 public:
  /// Idle memory that is not worth a system call. Twice this makes a trim due.
  static constexpr std::size_t spare_bytes = 16 * mib;

  explicit Retention(PoolState& pool) noexcept : pool_{pool} {}

  /// Whether a trim is due after a free that leaves `in_use`. Needs the pool's lock.
  [[nodiscard]] bool after_free(std::size_t in_use, std::size_t freed, std::size_t reserved) noexcept {
    if (in_use + freed > period_peak_) period_peak_ = in_use + freed;
    peak_since_trim_ = std::max(peak_since_trim_, in_use + freed);
    if (reserved <= floor_ || in_use + std::max(2 * spare_bytes, peak_since_trim_ / 8) > peak_since_trim_)
      return false;
    peak_since_trim_ = in_use;
    return true;
  }
  /// The most that the pool should hold.
  [[nodiscard]] std::size_t allowance(std::size_t in_use) const noexcept {
    return std::max<std::size_t>(floor_, in_use + spare_bytes);
  }

  // These two need the page table's mutex.
  void after_trim(std::size_t released) noexcept;
  void after_growth(std::size_t bytes, std::size_t reserved) noexcept;

 private:
  using Clock = std::chrono::steady_clock;

  bool try_finish() noexcept override;
  /// Lowers the floor if it should be; true if a trim is then due.
  bool review(Clock::time_point now) noexcept;
  void start_timer() noexcept;
  /// The memory of the rest of the process.
  [[nodiscard]] std::size_t others() const noexcept;

  PoolState& pool_;
  std::size_t peak_since_trim_{};       // Of bytes in use. Under the pool's lock.
  Relaxed<std::size_t> period_peak_{};  // Of bytes in use, during this period.
  Relaxed<std::size_t> floor_{};
  Clock::time_point next_review_;  // Only the timer uses it.

  // Under the page table's mutex.
  std::shared_ptr<PoolState> timed_;  // Keeps the pool's record while the timer is queued.
  std::uint32_t timed_at_depth_{};    // The fork depth at which the timer was queued.
  std::size_t released_{};
  Clock::time_point released_at_;
  std::size_t others_at_release_{};
  Clock::duration period_ = std::chrono::seconds{2};
  Clock::time_point period_end_;
  bool expired_{};               // The floor was last lowered by a time-out.
  std::size_t others_{};         // The rest of the process, at its largest in this period and the last.
  std::size_t others_lately_{};  // The same in this period alone.
};

}  // namespace forebay::detail
