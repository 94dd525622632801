#pragma once

#include "trace/trace.hpp"

namespace forebay::cli {

/// Narrows a builder's trace to the sources that `options` asks for, says so in a notice, and works out its
/// figures. Throws `BadInput`.
void select_sources(Trace& trace, const ReadOptions& options);

}  // namespace forebay::cli
