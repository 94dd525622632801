#include "trace/profile_spans.hpp"

#include <algorithm>
#include <tuple>

#include "output/format.hpp"
#include "trace/frames.hpp"
#include "trace/limits.hpp"

namespace forebay::cli {

void ProfileSpans::add(std::string_view category, std::string_view name, const Extent& extent) {
  constexpr std::string_view backward_prefix = "autograd::engine::evaluate_function: ";
  name = name.substr(0, limits::foreign_label_bytes);
  const bool is_operator = category == "cpu_op" || category == "Operator";
  if (name.starts_with(backward_prefix)) name.remove_prefix(backward_prefix.size());
  std::uint32_t number = 0;
  if (is_operator || category == "user_annotation") number = names_.number(name);
  if (category == "python_function") number = name_of_call(name);
  if (number == 0) return;
  spans_.push_back({extent.start, extent.end, extent.thread, number,
                    static_cast<std::uint32_t>(spans_.size()), is_operator});
}

/// A call is "train.py(8): main". The profiler has cut from each path the folder that it was imported from.
std::uint32_t ProfileSpans::name_of_call(std::string_view call) {
  const std::size_t close = call.find("): ");
  const std::size_t open = call.rfind('(', close);
  if (close == std::string_view::npos || open == std::string_view::npos) return 0;
  const std::uint32_t number = calls_.number(call);
  if (number == names_of_calls_.size()) {
    const Frame frame{call.substr(0, open), call.substr(open + 1, close - open - 1), call.substr(close + 3)};
    const bool own = !frame.file.starts_with("torch/") && frame.worth() == Frame::Worth::own;
    names_of_calls_.push_back(own ? names_.number(frame.label()) : 0);
  }
  return names_of_calls_[number];
}

void ProfileSpans::sort() {
  // Of two that start together, the longer is the outer; else the one written first.
  std::sort(spans_.begin(), spans_.end(), [](const Span& a, const Span& b) {
    return std::tie(a.start, b.end, a.position) < std::tie(b.start, a.end, b.position);
  });
}

void ProfileSpans::open(const Span& span) {
  std::vector<Open>& stack = stacks_[span.thread];
  while (!stack.empty() && stack.back().end < span.end) stack.pop_back();
  Open opened = stack.empty() ? Open{} : stack.back();
  opened.end = span.end;
  if (!span.is_operator) opened = {span.end, span.name, 0};
  if (span.is_operator && opened.outer_operator == 0) opened.outer_operator = span.name;
  stack.push_back(opened);
}

std::uint32_t ProfileSpans::label_at(std::int64_t time, std::uint32_t thread, TraceBuilder& builder) {
  while (opened_ < spans_.size() && spans_[opened_].start <= time) open(spans_[opened_++]);
  std::vector<Open>& stack = stacks_[thread];
  while (!stack.empty() && stack.back().end < time) stack.pop_back();
  if (stack.empty()) return 0;
  const Open& inner = stack.back();
  const auto [entry, added] = labels_.try_emplace(std::uint64_t{inner.context} << 32 | inner.outer_operator);
  if (added) {
    const bool both = inner.context != 0 && inner.outer_operator != 0;
    entry->second = builder.label(
        text_of("{}{}{}", names_[inner.context], both ? ": " : "", names_[inner.outer_operator]));
  }
  return entry->second;
}

}  // namespace forebay::cli
