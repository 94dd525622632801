#pragma once

#include <functional>
#include <string_view>

#include "trace/trace.hpp"

namespace forebay::cli {

/// Hands the text of `trace`, in Forebay's own format, to `write` in pieces.
void write_trace(const Trace& trace, const std::function<void(std::string_view)>& write);

}  // namespace forebay::cli
