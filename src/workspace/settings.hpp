#pragma once

#include <forebay/workspace.hpp>

namespace forebay::detail {

/// Throws `Error` for options that cannot work with a stream of `device`.
const WorkspaceOptions& checked(const WorkspaceOptions& options, const Device& device);

}  // namespace forebay::detail
