#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "trace/builder.hpp"
#include "trace/names.hpp"
#include "trace/sequence.hpp"

namespace forebay::cli {

/// The operators and Python calls of a profile. They label the allocations that happen inside them, as in
/// "train.py:12 (step): aten::linear": the innermost annotation or function of the user's, and the outermost
/// operator in that, since the innermost is nearly always aten::empty.
class ProfileSpans {
 public:
  struct Extent {
    std::int64_t start{};
    std::int64_t end{};
    std::uint32_t thread{};
  };

  /// Keeps the span if it is of a category that makes a label.
  void add(std::string_view category, std::string_view name, const Extent& extent);
  /// Call once, after the last `add`.
  void sort();
  /// `time` must not decrease from one call to the next.
  std::uint32_t label_at(std::int64_t time, std::uint32_t thread, TraceBuilder& builder);

 private:
  struct Span {
    std::int64_t start{};
    std::int64_t end{};
    std::uint32_t thread{};
    std::uint32_t name{};
    std::uint32_t position{};
    bool is_operator{};
  };

  struct Open {
    std::int64_t end{};
    std::uint32_t context{};
    std::uint32_t outer_operator{};
  };

  std::uint32_t name_of_call(std::string_view call);
  void open(const Span& span);

  Sequence<Span> spans_;
  std::size_t opened_ = 0;
  Names names_;
  Names calls_;
  std::vector<std::uint32_t> names_of_calls_{0};  ///< 0 for a call that is not the user's.
  std::unordered_map<std::uint32_t, std::vector<Open>> stacks_;
  std::unordered_map<std::uint64_t, std::uint32_t> labels_;
};

}  // namespace forebay::cli
