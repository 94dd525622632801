#pragma once

#include <cstddef>
#include <cstdint>

namespace forebay::detail {

/// Fibonacci hashing: multiplies by 2^64 over the golden ratio. Only the high bits are well mixed.
[[nodiscard]] constexpr std::uint64_t fibonacci_hash(std::uint64_t key) noexcept {
  return key * 0x9e3779b97f4a7c15;
}

/// The key's place in a table of 2^`bits` entries.
[[nodiscard]] constexpr std::size_t hashed_index(std::uint64_t key, unsigned bits) noexcept {
  return fibonacci_hash(key) >> (64 - bits);
}

}  // namespace forebay::detail
