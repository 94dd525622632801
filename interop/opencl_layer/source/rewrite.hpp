#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "preprocessor/protocol.hpp"
#include "source/kernels.hpp"

namespace forebay::pipes {

struct Rewritten {
  std::string text;  ///< needs `prelude` before it
  std::vector<PipeKernel> kernels;
};

/// OpenCL C that defines what rewritten source calls.
[[nodiscard]] std::string_view prelude();

/// Turns preprocessed source into source with no pipes, in time linear in its size. Throws `SourceError`.
[[nodiscard]] Rewritten rewrite(const Reply& reply, bool has_sub_groups);

}  // namespace forebay::pipes
