#pragma once

#include <cstdint>
#include <vector>

#include "../../src/base/run_map.hpp"

namespace forebay::cli {

/// Disjoint address ranges. Adjacent ones are not coalesced, since each is a segment of its own.
class AddressSet {
 public:
  void add(std::uint64_t start, std::uint64_t end) { assign({start, end}, ++last_segment_); }
  void remove(std::uint64_t start, std::uint64_t end) { assign({start, end}, none); }

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] bool contains(std::uint64_t address) const {
    return address != SIZE_MAX && segments_.at(address).value != none;
  }
  /// In address order.
  [[nodiscard]] std::vector<detail::Span> ranges() const {
    std::vector<detail::Span> spans;
    for (const auto& [span, segment] : segments_.in({0, SIZE_MAX})) {
      if (segment != none) spans.push_back(span);
    }
    return spans;
  }

 private:
  static constexpr std::size_t none = 0;

  void assign(detail::Span span, std::size_t segment) {
    if (span.begin >= span.end) return;
    for (const auto& [part, before] : segments_.in(span)) bytes_ -= before != none ? part.bytes() : 0;
    segments_.assign(span, segment);
    bytes_ += segment != none ? span.bytes() : 0;
  }

  detail::RunMap<std::size_t> segments_{SIZE_MAX, none};
  std::size_t last_segment_ = none;
  std::uint64_t bytes_ = 0;
};

}  // namespace forebay::cli
