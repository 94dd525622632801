#pragma once

#include "trace/trace.hpp"

namespace forebay::cli {

/// Gives a snapshot's blocks the roles that their stacks and lifetimes suggest, and marks those as inferred.
void infer_roles(Trace& trace);

/// Assigns the roles that depend on a block's whole life. A block with no role that lasts no longer than a
/// batch is temporary. One that a library allocates in the first pass and never frees is a workspace.
void settle_roles(Trace& trace);

}  // namespace forebay::cli
