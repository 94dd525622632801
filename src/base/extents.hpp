#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "base/bytes.hpp"

namespace forebay::detail {

/// The addresses from `start` up to `end`.
struct Extent {
  Address start{};
  Address end{};

  [[nodiscard]] std::size_t bytes() const noexcept { return end - start; }
  friend auto operator<=>(const Extent&, const Extent&) = default;
};

/// The same addresses in rising order, with extents that overlap or touch joined.
[[nodiscard]] std::vector<Extent> merged(std::vector<Extent> extents);
/// What `kept` has and `removed` lacks. Both are merged.
[[nodiscard]] std::vector<Extent> without(const std::vector<Extent>& kept,
                                          const std::vector<Extent>& removed);

/// Unused addresses, handed out by best fit. Not thread-safe.
class FreeExtents {
 public:
  [[nodiscard]] std::optional<Address> take(std::size_t bytes, std::size_t alignment);
  /// Joins `extent` to its neighbours inside `bounds`, and returns the result.
  Extent add(Extent extent, Extent bounds);
  /// Takes out exactly what `add` returned.
  void remove(Extent extent) noexcept;

 private:
  void insert(Extent extent);

  std::map<Address, Address> ends_;
  std::set<std::pair<std::size_t, Address>> by_size_;
};

}  // namespace forebay::detail
