#define FMT_HEADER_ONLY
#include "output/format.hpp"

#include <fmt/format.h>

namespace forebay::cli {

std::string format_erased(fmt::string_view pattern, fmt::format_args values) {
  return fmt::vformat(pattern, values);
}

}  // namespace forebay::cli
