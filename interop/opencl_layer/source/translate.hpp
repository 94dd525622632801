#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "source/build_options.hpp"
#include "source/rewrite.hpp"

namespace forebay::pipes {

/// Names, and what they expand to.
using Macros = std::map<std::string, std::string>;

/// What the translation needs to know of a device.
struct Target {
  bool has_sub_groups = false;
  /// Gives those of the names that the device's compiler defines. Throws `SourceError`.
  std::function<Macros(const std::vector<std::string>& names)> macros;
  bool is_cpu = false;
};

struct Translation {
  enum class Outcome { untouched, rewritten, refused };

  Outcome outcome = Outcome::untouched;
  std::string source;
  std::string log;
  std::vector<PipeKernel> kernels;  ///< those that have pipes
};

/// Source that starts with this is left untouched.
inline constexpr std::string_view own_source_mark = "// Written by Forebay's pipe layer.\n";

/// Gives one source that serves all of `targets`. `preprocessor` is the path of forebay-preprocess.
[[nodiscard]] Translation translate(const std::string& preprocessor, const std::string& source,
                                    const std::vector<Header>& headers, const BuildOptions& options,
                                    const std::vector<Target>& targets);

}  // namespace forebay::pipes
