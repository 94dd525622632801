#define FMT_HEADER_ONLY
#include "output/format.hpp"

#include <fmt/format.h>

#include "output/words.hpp"

namespace forebay::cli {

std::string format_erased(fmt::string_view pattern, fmt::format_args values) {
  return fmt::vformat(pattern, values);
}

std::string format_count(std::size_t count) {
  return fmt::format("{}", fmt::group_digits(count));
}

}  // namespace forebay::cli
