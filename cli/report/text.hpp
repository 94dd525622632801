#pragma once

#include "report/summary.hpp"

namespace forebay::cli {

/// The findings for a terminal.
[[nodiscard]] std::string findings_text(const std::vector<Summary>& summaries);

}  // namespace forebay::cli
