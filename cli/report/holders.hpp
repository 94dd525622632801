#pragma once

#include <functional>

#include "report/summary.hpp"

namespace forebay::cli {

/// The blocks that are live at a position, by group and size. If there is a `belongs`, only those that it
/// takes.
[[nodiscard]] Moment holdings(const History& history, Position position,
                              const std::function<bool(const History::Life&)>& belongs = {});

/// The indexes of the `count` greatest of `values`, greatest first, leaving out zeros.
[[nodiscard]] std::vector<std::uint32_t> greatest_of(const std::vector<std::uint64_t>& values,
                                                     std::size_t count);

}  // namespace forebay::cli
