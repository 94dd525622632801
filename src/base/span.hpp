#pragma once

#include <algorithm>
#include <compare>
#include <cstddef>
#include <vector>

#include "bytes.hpp"

// The command uses `Span` too. This header is not installed.

namespace forebay::detail {

/// A half-open interval of virtual addresses, or of byte offsets.
struct Span {
  Address begin{};
  Address end{};

  [[nodiscard]] std::size_t bytes() const noexcept { return end - begin; }
  [[nodiscard]] bool overlaps(Span other) const noexcept { return begin < other.end && other.begin < end; }
  [[nodiscard]] bool covers(Span other) const noexcept { return begin <= other.begin && other.end <= end; }
  /// The intersection of two spans that overlap.
  [[nodiscard]] Span within(Span other) const noexcept {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  friend auto operator<=>(const Span&, const Span&) = default;
};

/// The union of the spans, sorted, with those that overlap or touch coalesced.
[[nodiscard]] std::vector<Span> merged(std::vector<Span> spans);
/// The set difference of two results of `merged`.
[[nodiscard]] std::vector<Span> without(const std::vector<Span>& kept, const std::vector<Span>& removed);

}  // namespace forebay::detail
