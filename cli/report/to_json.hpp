#pragma once

#include "report/summary.hpp"

namespace forebay::cli {

/// What --json prints: one trace's object, or `traces` and the findings across them.
[[nodiscard]] std::string findings_json(const std::vector<Summary>& summaries,
                                        const std::vector<std::string>& idle_files);

}  // namespace forebay::cli
