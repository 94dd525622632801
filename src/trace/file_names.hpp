#pragma once

#include <string>

namespace forebay::detail {

struct ClaimedFile {
  std::string path;
  int descriptor{-1};
};

/// `path`, made absolute so that a child finds it after a change of directory.
[[nodiscard]] std::string absolute_path(const std::string& path);

/// Opens an empty file that is this process's alone: `path` itself for a lone process, and otherwise `path`
/// with a suffix for the rank, the process or both. It never empties a file that another process has open in
/// this way, or has written since this one began. Throws `std::system_error`.
[[nodiscard]] ClaimedFile claim_file(const std::string& path);

/// Opens exactly `path`, empty. Throws `std::system_error`, also if a process is recording there.
[[nodiscard]] ClaimedFile replace_file(const std::string& path);

}  // namespace forebay::detail
