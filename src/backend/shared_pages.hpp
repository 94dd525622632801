#pragma once

#include <cstdint>

#include "base/descriptor.hpp"
#include "base/span.hpp"

namespace forebay::detail {

/// Pages that another process can map.
struct SharedPages {
  Descriptor descriptor;
  /// Where the exporter has them.
  Span span;
  /// Where they start in what the descriptor names.
  std::uint64_t offset{};
};

}  // namespace forebay::detail
