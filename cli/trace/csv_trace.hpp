#pragma once

#include "trace/input.hpp"
#include "trace/trace.hpp"

namespace forebay::cli {

/// Reads Forebay's own format, `op,id,size,stream`. Throws `BadInput`.
[[nodiscard]] Trace read_csv_trace(Input& input);

}  // namespace forebay::cli
