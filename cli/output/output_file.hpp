#pragma once

#include <functional>
#include <string>
#include <vector>

// The file that -o names.
namespace forebay::cli {

/// Throws `BadInput`, before any long work, if the file cannot be written or is one of `traces`. Returns
/// whether it holds something that writing would replace.
[[nodiscard]] bool check_output(const std::string& path, const std::vector<std::string>& traces);

/// Throws `WorkFailed` with the cause that errno gives.
[[noreturn]] void fail_to_write(const std::string& path);

/// Has `write` make a draft, under the name that it is given, and then puts that in the place of `path`. If
/// `write` throws, or this throws `WorkFailed`, an earlier file is as it was. A pipe, a device and a file in
/// a folder that allows no new one are written in place.
void replace_file(const std::string& path, const std::function<void(const std::string&)>& write);

}  // namespace forebay::cli
