#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/relaxed.hpp"

namespace forebay::detail {

/// What one thread has allocated and freed since it last reported to the pool's `Usage`. The balance counts
/// down from the pool's distance to its peak, and holds the number of blocks in its low bits. So one
/// subtraction updates both totals and detects a new peak.
class ThreadUsage {
 public:
  /// Bytes and blocks in one number.
  using Weight = std::int64_t;
  static constexpr unsigned byte_shift = 16;

  /// Bytes come in multiples of 64, which leaves 22 bits for blocks: far more than a cache holds.
  [[nodiscard]] static constexpr Weight weigh(std::size_t charged, int blocks) noexcept {
    return static_cast<Weight>(charged << byte_shift) + blocks;
  }

  void add(Weight weight) noexcept {
    const Weight left = balance_ - weight;
    balance_ = left;
    if (left < 0) [[unlikely]] {
      granted_ -= (left & ~block_bits) >> byte_shift;
      balance_ = left & block_bits;
      reached_peak_ = true;
    }
  }
  void subtract(Weight weight) noexcept { balance_ += weight; }

  struct Snapshot {
    std::int64_t bytes;
    std::int64_t blocks;
    std::int64_t drop;  ///< How far it has come down from a new peak that it set, if it did.
  };
  /// Another thread may call this at any time, even in the middle of `add`. `bytes + drop` still never
  /// exceeds what was granted, so reading cannot inflate the peak.
  [[nodiscard]] Snapshot snapshot() const noexcept {
    const std::int64_t room = std::max<std::int64_t>(headroom(), 0);
    return {granted_ - room, blocks(), reached_peak_ ? room : 0};
  }

 private:
  friend class Usage;

  static constexpr Weight block_bits = (Weight{64} << byte_shift) - 1;
  static constexpr Weight no_blocks = block_bits / 2;

  [[nodiscard]] std::int64_t headroom() const noexcept { return (balance_ & ~block_bits) >> byte_shift; }
  [[nodiscard]] std::int64_t bytes() const noexcept { return granted_ - headroom(); }
  [[nodiscard]] std::int64_t blocks() const noexcept { return no_blocks - (balance_ & block_bits); }

  Relaxed<Weight> balance_{no_blocks};
  Relaxed<std::int64_t> granted_{};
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

  /// The bytes in use, as far as the calling thread knows.
  [[nodiscard]] std::size_t bytes_with(const ThreadUsage* caller) const noexcept {
    return std::max<std::int64_t>(bytes + (caller != nullptr ? caller->bytes() : 0), 0);
  }
  /// Brings the figures up to date with the calling thread's share.
  void report(ThreadUsage& caller) noexcept { change(0, &caller); }
  /// Moves a share's count of blocks here. That must be done whenever its cache is filled or emptied, since
  /// the share has few bits for it.
  void absorb_blocks(ThreadUsage& share) noexcept {
    const std::int64_t moved = share.blocks();
    blocks += moved;
    share.balance_ += moved;
  }
  /// Takes over all of a share whose thread is not using it.
  void absorb(ThreadUsage& share) noexcept {
    report(share);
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
      blocks += caller->blocks();
    }
    const std::int64_t peak = std::max(peak_bytes, now);
    bytes = now;
    peak_bytes = peak;
    if (caller != nullptr) {
      caller->granted_ = peak - now;
      caller->balance_ = ThreadUsage::weigh(peak - now, ThreadUsage::no_blocks);
    }
  }
};

}  // namespace forebay::detail
