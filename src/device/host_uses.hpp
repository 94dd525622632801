#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/bytes.hpp"
#include "base/hash.hpp"

namespace forebay::detail {

/// Counts the copies, fills and launches queued on a block that the CPU writes, so that an owner who reuses
/// parts of it can tell that there has been one. Blocks can share a counter, which errs on the safe side.
[[nodiscard]] inline std::atomic<std::uint32_t>& host_uses_of(Address block) noexcept {
  constexpr unsigned index_bits = 14;
  static std::array<std::atomic<std::uint32_t>, std::size_t{1} << index_bits> counters;
  return counters[hashed_index(block, index_bits)];
}

}  // namespace forebay::detail
