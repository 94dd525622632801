#pragma once

#include <string_view>

/// The files of page/ and the plotting library, which the build puts into the command.
namespace forebay::cli::assets {

extern const std::string_view head;  ///< How every page begins, up to its title.
extern const std::string_view html;  ///< With {{name}} where each other part goes.
extern const std::string_view style;
extern const std::string_view script;
extern const std::string_view library;  ///< Empty in a build without it.
extern const std::string_view licence;

}  // namespace forebay::cli::assets
