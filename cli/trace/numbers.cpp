#include "trace/numbers.hpp"

#include <algorithm>
#include <cmath>
#include <string>

namespace forebay::cli {
namespace {

constexpr std::int64_t scaled_bound = (std::int64_t{1} << 62) - 1;

bool all_digits(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](char letter) { return letter >= '0' && letter <= '9'; });
}

/// 1048576, 1,048,576 or 1 048 576: any groups are of three digits, with one mark between them.
std::optional<std::uint64_t> parse_grouped(std::string_view text) {
  std::string digits{text.substr(0, text.find_first_not_of("0123456789"))};
  std::string_view rest = text.substr(digits.size());
  const bool may_be_fraction = rest.size() == 4 && rest[0] == '.';
  if (!digits.empty() && digits.size() <= 3 && digits[0] != '0' && !may_be_fraction) {
    for (const std::string_view mark : {",", ".", " ", "'", "_", "\u00A0", "\u202F", "\u2019"}) {
      if (!rest.starts_with(mark)) continue;
      for (; rest.starts_with(mark) && rest.size() >= mark.size() + 3; rest.remove_prefix(mark.size() + 3))
        digits += rest.substr(mark.size(), 3);
      break;
    }
  }
  return rest.empty() ? parse_integer<std::uint64_t>(digits) : std::nullopt;
}

enum class Padding : std::uint8_t { refuse, with_zeros };

/// Rewrites 1.2345e+3 as 1234.5, since a `double` would lose digits. `padding` decides what happens when the
/// point would move past the last digit. The result is empty if the text has no such exponent.
std::string with_point_moved(std::string_view text, Padding padding) {
  const std::size_t mark = std::min(text.find('e'), text.find('E'));
  if (mark == std::string_view::npos) return {};
  const std::string_view exponent = text.substr(mark + 1);
  const auto shift = parse_integer<std::uint8_t>(exponent.substr(exponent.starts_with('+') ? 1 : 0));
  std::string digits{text.substr(0, mark)};
  const std::size_t point = std::min(digits.find('.'), digits.size());
  digits.erase(point, 1);
  if (!shift || digits.empty() || !all_digits(digits)) return {};
  if (padding == Padding::refuse && point + *shift > digits.size()) return {};
  digits.resize(std::max(digits.size(), point + *shift), '0');
  return digits.substr(0, point + *shift).append(1, '.').append(digits, point + *shift);
}

std::optional<std::int64_t> scale_roughly(std::string_view text, std::int64_t scale) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  value *= static_cast<double>(scale);
  if (error != std::errc{} || end != text.end() || !(std::abs(value) < 0x1p62)) return std::nullopt;
  return std::llround(value);
}

}  // namespace

std::optional<std::uint64_t> parse_whole(std::string_view text) {
  if (const auto plain = parse_integer<std::uint64_t>(text)) return plain;
  if (const std::string moved = with_point_moved(text, Padding::refuse); !moved.empty()) {
    const std::size_t last = moved.find_last_not_of('0');
    return moved[last] == '.' ? parse_integer<std::uint64_t>({moved.data(), last}) : std::nullopt;
  }
  for (const std::string_view no_fraction : {".0", ".00", ",0", ",00"}) {
    if (!text.ends_with(no_fraction)) continue;
    text.remove_suffix(no_fraction.size());
    break;
  }
  return parse_grouped(text);
}

std::string_view without_point_zero(std::string_view text) {
  return text.size() > 2 && text.ends_with(".0") ? text.substr(0, text.size() - 2) : text;
}

std::optional<std::uint64_t> parse_pointer(std::string_view text) {
  if (text.starts_with("0x") || text.starts_with("0X"))
    return parse_integer<std::uint64_t>(text.substr(2), 16);
  if (text == "0" || text == "(nil)" || text == "(NIL)") return 0;
  return std::nullopt;
}

std::optional<std::int64_t> parse_scaled(std::string_view text, int digits) {
  std::int64_t scale = 1;
  for (int i = 0; i < digits; ++i) scale *= 10;
  const std::string moved = with_point_moved(text, Padding::with_zeros);
  if (!moved.empty()) text = moved;
  const std::size_t point = std::min(text.find('.'), text.size());
  const std::string_view fraction = text.substr(std::min(point + 1, text.size()));
  const auto whole = parse_integer<std::uint64_t>(text.substr(0, point));
  if (!whole || !all_digits(fraction)) return scale_roughly(text, scale);
  if (*whole >= static_cast<std::uint64_t>(scaled_bound / scale)) return std::nullopt;
  std::int64_t value = static_cast<std::int64_t>(*whole) * scale;
  for (const char digit : fraction.substr(0, digits)) {
    scale /= 10;
    value += (digit - '0') * scale;
  }
  return value;
}

}  // namespace forebay::cli
