#pragma once

#include <string>

#include "preprocessor/protocol.hpp"

namespace forebay::pipes {

/// Writes the reply and ends the process, from however deep inside clang.
[[noreturn]] void answer(const Reply& reply);

[[noreturn]] void exit_for(Exhausted what);

/// Runs clang's preprocessor, and answers.
[[noreturn]] void preprocess_with_clang(const Request& request);

}  // namespace forebay::pipes
