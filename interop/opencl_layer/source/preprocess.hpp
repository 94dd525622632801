#pragma once

#include <string>

#include "preprocessor/protocol.hpp"

namespace forebay::pipes {

/// Runs `program`, which is forebay-preprocess, and waits for it. If it cannot start or meets a limit, the
/// reply has `gave_up` set and says why.
[[nodiscard]] Reply preprocess(const std::string& program, const Request& request);

}  // namespace forebay::pipes
