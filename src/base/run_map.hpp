#pragma once

#include <cstddef>
#include <iterator>
#include <map>
#include <utility>
#include <vector>

#include "span.hpp"

namespace forebay::detail {

/// A value for every offset, kept as runs of equal ones, so that cost follows the runs and not the size.
template <class Value>
class RunMap {
 public:
  struct Run {
    Span span;
    Value value;
  };

  explicit RunMap(std::size_t bytes, Value initial = {}) : bytes_{bytes} {
    starts_.emplace(0, std::move(initial));
  }

  /// The whole run that holds `offset`.
  [[nodiscard]] Run at(std::size_t offset) const {
    const auto run = holder_of(offset);
    return {span_of(run), run->second};
  }

  /// The runs, cut to `span`. They are copies, so the map may change while they are walked.
  [[nodiscard]] std::vector<Run> in(Span span) const {
    std::vector<Run> runs;
    for (auto run = holder_of(span.begin); run != starts_.end() && run->first < span.end; ++run) {
      runs.push_back({span_of(run).within(span), run->second});
    }
    return runs;
  }

  /// Applies `change(Value&)` throughout `span`, which is not empty.
  template <class Change>
  void update(Span span, const Change& change) {
    auto run = split_at(span.begin);
    const auto after = split_at(span.end);
    for (auto each = run; each != after; ++each) change(each->second);
    if (run != starts_.begin()) --run;
    for (auto next = std::next(run); next != starts_.end() && next->first <= span.end;) {
      if (next->second == run->second) {
        next = starts_.erase(next);
      } else {
        run = next++;
      }
    }
  }

  void assign(Span span, const Value& value) {
    update(span, [&](Value& each) { each = value; });
  }

 private:
  using Starts = std::map<std::size_t, Value>;

  [[nodiscard]] auto holder_of(std::size_t offset) const { return std::prev(starts_.upper_bound(offset)); }

  [[nodiscard]] Span span_of(typename Starts::const_iterator run) const {
    const auto next = std::next(run);
    return {run->first, next == starts_.end() ? bytes_ : next->first};
  }

  typename Starts::iterator split_at(std::size_t offset) {
    return offset == bytes_ ? starts_.end() : starts_.try_emplace(offset, holder_of(offset)->second).first;
  }

  std::size_t bytes_;
  Starts starts_;
};

}  // namespace forebay::detail
