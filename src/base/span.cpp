#include "base/span.hpp"

#include "base/assert.hpp"

namespace forebay::detail {

std::vector<Span> merged(std::vector<Span> spans) {
  std::ranges::sort(spans);
  std::vector<Span> result;
  for (const Span& span : spans) {
    if (!result.empty() && span.begin <= result.back().end) {
      result.back().end = std::max(result.back().end, span.end);
    } else {
      result.push_back(span);
    }
  }
  return result;
}

std::vector<Span> without(const std::vector<Span>& kept, const std::vector<Span>& removed) {
  FOREBAY_ASSERT(std::ranges::is_sorted(removed, {}, &Span::end));
  std::vector<Span> result;
  for (Span rest : kept) {
    auto cut = std::ranges::upper_bound(removed, rest.begin, {}, &Span::end);
    for (; cut != removed.end() && cut->begin < rest.end; ++cut) {
      if (cut->begin > rest.begin) result.push_back({rest.begin, cut->begin});
      rest.begin = cut->end;
    }
    if (rest.begin < rest.end) result.push_back(rest);
  }
  return result;
}

}  // namespace forebay::detail
