#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/relaxed.hpp"

namespace forebay::detail {

/// What one thread has allocated and freed through its cache since it last took the pool's lock. It counts
/// down from the pool's distance to its peak, so that one subtraction keeps both the total and the peak.
class ThreadUsage {
 public:
  void add(std::size_t charged) noexcept {
    const std::int64_t left = headroom_ - static_cast<std::int64_t>(charged);
    blocks_ += 1;
    headroom_ = left;
    if (left < 0) [[unlikely]] {
      granted_ -= left;
      headroom_ = 0;
      reached_peak_ = true;
    }
  }

  void subtract(std::size_t charged) noexcept {
    headroom_ += static_cast<std::int64_t>(charged);
    blocks_ -= 1;
  }

  [[nodiscard]] std::int64_t bytes() const noexcept { return granted_ - headroom_; }
  [[nodiscard]] std::int64_t blocks() const noexcept { return blocks_; }
  /// How far it has come down from a new peak that it set, if it did.
  [[nodiscard]] std::int64_t drop() const noexcept { return reached_peak_ ? std::int64_t{headroom_} : 0; }

 private:
  friend class Usage;

  Relaxed<std::int64_t> headroom_{};
  Relaxed<std::int64_t> granted_{};
  Relaxed<std::int64_t> blocks_{};
  Relaxed<bool> reached_peak_{};
};

/// A pool's blocks in use, less what its threads have yet to report, so its figures may even be negative. The
/// pool's lock guards it. `caller` is the calling thread's share, or null.
class Usage {
 public:
  void add(std::size_t charged, ThreadUsage* caller) noexcept {
    change(static_cast<std::int64_t>(charged), caller);
    ++blocks;
  }

  void subtract(std::size_t charged, ThreadUsage* caller) noexcept {
    change(-static_cast<std::int64_t>(charged), caller);
    --blocks;
  }

  /// Takes over all of a share whose thread is not using it.
  void absorb(ThreadUsage& share) noexcept {
    change(0, &share);
    blocks += share.blocks_;
    share = {};
  }

  std::int64_t bytes{};
  std::int64_t blocks{};
  std::int64_t peak_bytes{};

 private:
  void change(std::int64_t difference, ThreadUsage* caller) noexcept {
    std::int64_t now = bytes + difference;
    if (caller != nullptr) {
      if (caller->reached_peak_) [[unlikely]] {
        peak_bytes = std::max(peak_bytes, bytes + caller->granted_);
        caller->reached_peak_ = false;
      }
      now += caller->bytes();
    }
    const std::int64_t peak = std::max(peak_bytes, now);
    bytes = now;
    peak_bytes = peak;
    if (caller != nullptr) {
      caller->granted_ = peak - now;
      caller->headroom_ = peak - now;
    }
  }
};

}  // namespace forebay::detail
