#include <forebay/size.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/fail.hpp"
#include "base/strings.hpp"

namespace forebay {
namespace {

std::optional<std::size_t> unit_bytes(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const std::size_t power = std::string_view{"kmgt"}.find(unit.front());
  const std::string_view suffix = unit.substr(1);
  if (power == std::string_view::npos || !(suffix.empty() || suffix == "ib" || suffix == "b")) return {};
  const std::size_t factor = suffix == "b" ? 1000 : 1024;
  std::size_t bytes = factor;
  for (std::size_t each = 0; each < power; ++each) bytes *= factor;
  return bytes;
}

}  // namespace

std::size_t parse_size(std::string_view text) {
  const std::string lower = detail::lower_case(detail::trimmed(text));
  const std::string_view word = lower;
  const std::string_view number = word.substr(0, word.find_first_not_of("0123456789."));
  const auto unit = unit_bytes(detail::trimmed(word.substr(number.size())));
  const std::size_t point = std::min(number.find('.'), number.size());
  if (!unit || number.empty() || number == "." || number.find('.', point + 1) != std::string_view::npos) {
    detail::fail(ErrorCode::invalid_argument, "'{}' is not a size; write it like 4096, 64MiB, 2G or 1.5 GB",
                 text);
  }

  // The whole part stays an integer, so that large byte counts are exact.
  std::size_t whole = 0;
  double fraction = 0;
  const auto read = std::from_chars(number.begin(), number.begin() + point, whole);
  std::from_chars(number.begin() + point, number.end(), fraction);
  if (*unit == 1 && fraction != 0) {
    detail::fail(ErrorCode::invalid_argument, "'{}' is not a whole number of bytes; add a unit such as GiB",
                 text);
  }
  const auto part = static_cast<std::size_t>(std::llround(fraction * static_cast<double>(*unit)));
  std::size_t bytes = 0;
  if (read.ec == std::errc::result_out_of_range || __builtin_mul_overflow(whole, *unit, &bytes) ||
      __builtin_add_overflow(bytes, part, &bytes)) {
    detail::fail(ErrorCode::invalid_argument, "the size '{}' is too large: it must be below 16 EiB", text);
  }
  return bytes;
}

std::string format_size(std::size_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  // Anything more would round to 1024 of the unit.
  for (; value >= 1023.995; ++unit) value /= 1024;
  std::string number = detail::text("{:.2f}", value);
  number.erase(number.find_last_not_of('0') + 1);
  if (number.back() == '.') number.pop_back();
  return number + ' ' + units[unit];
}

}  // namespace forebay
