#pragma once

#include <functional>
#include <string>

namespace forebay::cli {

/// Has `write` make a draft, under the name that it is given, and then puts that in the place of `path`. If
/// `write` throws, or this returns false and sets errno, an earlier file is as it was. A pipe, a device and a
/// file in a folder that allows no new one are written in place.
[[nodiscard]] bool replace_file(const std::string& path,
                                const std::function<void(const std::string&)>& write);

}  // namespace forebay::cli
