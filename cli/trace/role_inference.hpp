#pragma once

#include "trace/trace.hpp"

namespace forebay::cli {

/// Gives a snapshot's blocks the roles that their stacks and lifetimes suggest, and marks those as inferred.
void infer_roles(Trace& trace);

/// Settles the roles that only a block's whole life tells: that one with none lasts no longer than a batch,
/// and so is temporary, or that a library keeps one of the first pass permanently, as a workspace.
void settle_roles(Trace& trace);

}  // namespace forebay::cli
