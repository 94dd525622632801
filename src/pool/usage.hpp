#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/relaxed.hpp"

namespace forebay::detail {

/// Blocks in use, and the most bytes that there have been. A pool has one, and each thread's cache has one
/// for its changes since it last took the pool's lock, so the figures of either may be negative.
struct Usage {
  Relaxed<std::int64_t> bytes{};
  Relaxed<std::int64_t> blocks{};
  Relaxed<std::int64_t> peak_bytes{};

  void add(std::size_t charged) noexcept {
    const std::int64_t now = bytes + static_cast<std::int64_t>(charged);
    bytes = now;
    blocks += 1;
    peak_bytes = std::max<std::int64_t>(peak_bytes, now);
  }

  void subtract(std::size_t charged) noexcept {
    bytes -= static_cast<std::int64_t>(charged);
    blocks -= 1;
  }

  /// Takes over changes that were made after its own.
  void absorb(Usage& later) noexcept {
    peak_bytes = std::max<std::int64_t>(peak_bytes, bytes + later.peak_bytes);
    bytes += later.bytes;
    blocks += later.blocks;
    later.bytes = 0;
    later.blocks = 0;
    later.peak_bytes = 0;
  }
};

}  // namespace forebay::detail
