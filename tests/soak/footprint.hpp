#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace forebay::test {

/// Something that a process can hold too much of.
struct Gauge {
  const char* name;
  std::size_t reading;
  /// How far it may rise with no leak. Empty where a sanitizer's own caches move it.
  std::optional<std::size_t> slack;
};

/// The same gauges each time, in the same order.
[[nodiscard]] std::vector<Gauge> read_footprint();

}  // namespace forebay::test
