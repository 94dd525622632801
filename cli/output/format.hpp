#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string>

// fmt's implementation is compiled once, in format.cpp. The other files need only its light header, and the
// command needs no libfmt to run.
namespace forebay::cli {

[[nodiscard]] std::string format_erased(fmt::string_view pattern, fmt::format_args values);

template <class... Values>
[[nodiscard]] std::string text_of(fmt::format_string<const Values&...> pattern, const Values&... values) {
  return format_erased(pattern, fmt::make_format_args(values...));
}

/// Writes to standard output.
template <class... Values>
void say(fmt::format_string<const Values&...> pattern, const Values&... values) {
  std::fputs(text_of(pattern, values...).c_str(), stdout);
}

}  // namespace forebay::cli
