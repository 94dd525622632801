#pragma once

#include <string>

namespace forebay::cli {

/// An OpenCL loader skips a layer in silence. This starts one in a child process, under the present
/// environment, and throws `BadInput` with the reason unless it loads the pipe layer at `path`.
void require_layer_loads(const std::string& path);

}  // namespace forebay::cli
