#include "trace/numbers.hpp"

#include <algorithm>
#include <cmath>
#include <string>

namespace forebay::cli {
namespace {

constexpr std::int64_t scaled_bound = (std::int64_t{1} << 62) - 1;

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

/// The digits of 1,048,576 or 1 048 576; empty if the groups are not of three, with one mark between them.
std::string ungrouped(std::string_view text, std::size_t first_group) {
  const std::string_view rest = text.substr(first_group);
  const std::string_view mark = rest.substr(
      0, static_cast<std::size_t>(std::find_if(rest.begin(), rest.end(), is_digit) - rest.begin()));
  const bool known = mark == "," || mark == "." || mark == " " || mark == "'" || mark == "_" ||
                     mark == "\u00A0" || mark == "\u202F" || mark == "\u2019";
  const std::size_t stride = mark.size() + 3;
  const bool may_be_fraction = rest.size() == stride && mark == ".";
  if (!known || may_be_fraction || first_group > 3 || text[0] == '0' || rest.size() % stride != 0) return {};
  std::string digits{text.substr(0, first_group)};
  for (std::size_t at = 0; at < rest.size(); at += stride) {
    if (!rest.substr(at).starts_with(mark)) return {};
    digits += rest.substr(at + mark.size(), 3);
  }
  return digits;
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
  if (!shift || digits.empty() || !std::all_of(digits.begin(), digits.end(), is_digit)) return {};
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
  const auto digits =
      static_cast<std::size_t>(std::find_if_not(text.begin(), text.end(), is_digit) - text.begin());
  if (digits == 0 || digits == text.size()) return parse_integer<std::uint64_t>(text);
  return parse_integer<std::uint64_t>(ungrouped(text, digits));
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
  if (!whole || !std::all_of(fraction.begin(), fraction.end(), is_digit)) return scale_roughly(text, scale);
  if (*whole >= static_cast<std::uint64_t>(scaled_bound / scale)) return std::nullopt;
  std::int64_t value = static_cast<std::int64_t>(*whole) * scale;
  for (const char digit : fraction.substr(0, digits)) {
    scale /= 10;
    value += (digit - '0') * scale;
  }
  return value;
}

}  // namespace forebay::cli
