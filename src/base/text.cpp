#define FMT_HEADER_ONLY
#include "base/text.hpp"

#include <fmt/format.h>

#include <cstdio>

namespace forebay::detail {

std::string format_text(fmt::string_view format, fmt::format_args arguments) {
  return fmt::vformat(format, arguments);
}

void warn(std::string_view message) noexcept {
  static_cast<void>(
      std::fprintf(stderr, "forebay: %.*s\n", static_cast<int>(message.size()), message.data()));
}

}  // namespace forebay::detail
