#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/bytes.hpp"
#include "base/span.hpp"

namespace forebay::detail {

/// A best-fit allocator of address ranges. Not thread-safe.
class FreeSpans {
 public:
  [[nodiscard]] std::optional<Address> take(std::size_t bytes, std::size_t alignment);
  /// Coalesces `span` with its free neighbours inside `bounds`, and returns the result.
  Span add(Span span, Span bounds);
  /// Takes out exactly what `add` returned.
  void remove(Span span) noexcept;

 private:
  void insert(Span span);

  std::map<Address, Address> ends_;
  std::set<std::pair<std::size_t, Address>> by_size_;
};

}  // namespace forebay::detail
