#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace forebay::detail {

[[nodiscard]] std::string format_text(fmt::string_view format, fmt::format_args arguments);

/// `fmt::format`, with fmt's implementation compiled once rather than into every file.
template <class... Arguments>
[[nodiscard]] std::string text(fmt::format_string<const Arguments&...> format,
                               const Arguments&... arguments) {
  return format_text(format, fmt::make_format_args(arguments...));
}

/// Writes one line to standard error, for places that cannot throw.
void warn(std::string_view message) noexcept;

}  // namespace forebay::detail
