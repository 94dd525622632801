#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace forebay::pipes {

/// The options of `clBuildProgram`, parted into the preprocessor's and the compiler's.
struct BuildOptions {
  std::string predefines;  ///< -D, -U and -include, as directives
  std::vector<std::string> folders;
  std::string standard;  ///< what follows -cl-std=, if it is there
  std::string others;    ///< as they were written
  bool hides_warnings = false;
  bool fails_on_warnings = false;

  explicit BuildOptions(std::string_view text);

  /// Whether they choose a version of the language in which `pipe` is an ordinary name.
  [[nodiscard]] bool predates_pipes() const;

  /// The compiler's options, with `version` for the standard unless that is empty.
  [[nodiscard]] std::string for_compiler(const std::string& version) const;
};

}  // namespace forebay::pipes
