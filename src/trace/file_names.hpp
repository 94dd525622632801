#pragma once

#include <memory>
#include <string>

#include "trace/output_file.hpp"

namespace forebay::detail {

/// How a program's user asks for `Output::force`.
inline constexpr const char* force_option = "the option trace.force=on, or the launcher's --force";

/// `path`, made absolute so that a child finds it after a change of directory.
[[nodiscard]] std::string absolute_path(const std::string& path);

/// Takes a file that is this process's alone: `path` itself for a lone process, and otherwise `path` with a
/// suffix for the rank, the process or both. It passes over a file that another process has taken in this
/// way, or has written since this one began. Throws as `OutputFile` does.
[[nodiscard]] std::unique_ptr<OutputFile> claim_file(const std::string& path, OutputKind kind);

/// How many ranks the process's job has. 0 for a lone process, or if the launcher does not say.
[[nodiscard]] unsigned rank_count();

/// `path`, with a suffix if the process is one of several ranks.
[[nodiscard]] std::string path_of_rank(const std::string& path);

/// Throws if `claim_file` would be refused its first choice of name, and takes nothing.
void check_claim(const std::string& path, OutputKind kind);

}  // namespace forebay::detail
