#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "check/findings.hpp"

namespace forebay::detail {

/// Bytes that only a fault can change.
struct Pattern {
  Span bytes;
  std::uint8_t value{};
  Finding::Kind fault{};
};

using Patterns = std::vector<Pattern>;

[[nodiscard]] Patterns guards_of(const GuardedBlock& block);
/// What a free overwrites: all of the block, or if it has more than `most` bytes, that many at its two ends.
[[nodiscard]] Patterns poison_of(const GuardedBlock& block, std::size_t most);
[[nodiscard]] std::size_t total_bytes(const Patterns& patterns) noexcept;

/// Compares a pattern with the bytes that were `seen` in its place.
[[nodiscard]] std::optional<Misuse> find_damage(const Pattern& pattern, const std::uint8_t* seen,
                                                const BlockFacts& block);

}  // namespace forebay::detail
