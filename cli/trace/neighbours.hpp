#pragma once

#include <string_view>

#include "trace/input.hpp"

namespace forebay::cli {

/// For a file that is not a trace and begins with `head`. If it comes from a tool that people mistake for a
/// source of traces, this throws `BadInput` with that tool's name and what to record instead.
void refuse_neighbour(const Input& input, std::string_view head);

}  // namespace forebay::cli
