#pragma once

#include <string>
#include <vector>

namespace forebay::cli {

/// Throws `BadInput`, before any long work, if the page cannot go there or would overwrite a trace.
void check_page_path(const std::string& path, const std::vector<std::string>& traces);

/// Throws `WorkFailed`, and then an earlier file of that name is as it was.
void write_page_file(const std::string& path, const std::string& html);

}  // namespace forebay::cli
