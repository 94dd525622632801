#include "base/free_spans.hpp"

#include <iterator>

#include "base/assert.hpp"

namespace forebay::detail {

std::optional<Address> FreeSpans::take(std::size_t bytes, std::size_t alignment) {
  auto found = by_size_.lower_bound({bytes, 0});
  // Instead of trying every misaligned span, skip to one that is large enough at any alignment.
  if (found != by_size_.end() && align_up(found->second, alignment) - found->second > found->first - bytes) {
    found = by_size_.lower_bound({bytes + alignment - 1, 0});
  }
  if (found == by_size_.end()) return {};
  const Span whole{found->second, found->second + found->first};
  const Address start = align_up(whole.begin, alignment);
  remove(whole);
  insert({whole.begin, start});
  insert({start + bytes, whole.end});
  return start;
}

Span FreeSpans::add(Span span, Span bounds) {
  if (const auto after = ends_.find(span.end); after != ends_.end() && span.end != bounds.end) {
    span.end = after->second;
    remove({after->first, after->second});
  }
  if (const auto next = ends_.lower_bound(span.begin); next != ends_.begin() && span.begin != bounds.begin) {
    if (const auto [start, end] = *std::prev(next); end == span.begin) {
      span.begin = start;
      remove({start, end});
    }
  }
  insert(span);
  return span;
}

void FreeSpans::remove(Span span) noexcept {
  ends_.erase(span.begin);
  by_size_.erase({span.bytes(), span.begin});
}

void FreeSpans::insert(Span span) {
  if (span.bytes() == 0) return;
  FOREBAY_ASSERT(ends_.lower_bound(span.begin) == ends_.lower_bound(span.end));
  ends_.emplace(span.begin, span.end);
  by_size_.emplace(span.bytes(), span.begin);
}

}  // namespace forebay::detail
