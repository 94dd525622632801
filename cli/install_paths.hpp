#pragma once

#include <string>
#include <vector>

namespace forebay::cli {

[[nodiscard]] std::string own_executable();

/// The traces that come with the command, in a build tree or an install. Throws `BadInput` if they are gone.
[[nodiscard]] std::vector<std::string> recorded_traces();

}  // namespace forebay::cli
