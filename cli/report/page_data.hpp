#pragma once

#include "report/excerpt.hpp"
#include "report/findings.hpp"

// The JSON that page/model.js reads. It has no '<', so nothing in it can end its script element.
namespace forebay::cli {

[[nodiscard]] std::string page_data(const History& history, const Summary& summary, const Tallies& tallies,
                                    const Excerpt& excerpt);
[[nodiscard]] std::string page_findings(const std::vector<Finding>& findings);

}  // namespace forebay::cli
