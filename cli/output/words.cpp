#include "output/words.hpp"

#include <utf8cpp/utf8.h>

#include <algorithm>
#include <iterator>

#include "output/format.hpp"

namespace forebay::cli {
namespace {

bool continues_character(char byte) {
  return (byte & 0xC0) == 0x80;
}

bool steers_display(char32_t code) {
  const bool control = code < 0x20 || (code >= 0x7F && code < 0xA0);
  const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return control || reorders;
}

std::string escaped(std::string_view text) {
  std::string shown;
  for (const char* next = text.begin(); next != text.end();) {
    const char* const first = next;
    const bool valid =
        utf8::find_invalid(first, first + std::min<std::ptrdiff_t>(4, text.end() - first)) != first;
    if (valid && !steers_display(utf8::unchecked::next(next))) {
      shown.append(first, next);
      continue;
    }
    if (!valid) ++next;
    for (const char byte : std::string_view{first, next})
      shown += text_of("\\x{:02x}", static_cast<unsigned char>(byte));
  }
  return shown;
}

}  // namespace

std::string showable(std::string_view text, std::size_t longest) {
  if (text.size() <= longest) return escaped(text);
  std::size_t head = longest / 2;
  std::size_t tail = text.size() - head;
  while (head > 0 && continues_character(text[head])) --head;
  while (tail < text.size() && continues_character(text[tail])) ++tail;
  return escaped(text.substr(0, head)) + "..." + escaped(text.substr(tail));
}

std::string in_quotes(std::string_view text) {
  return text_of("'{}'", showable(text, 60));
}

std::string valid_utf8(std::string_view text) {
  std::string valid;
  utf8::replace_invalid(text.begin(), text.end(), std::back_inserter(valid));
  return valid;
}

std::string count_of(std::size_t count, std::string_view noun) {
  return text_of("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string percent_of(std::uint64_t part, std::uint64_t whole) {
  const double percent = whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
  if (part != 0 && percent < 0.05) return "under 0.1%";
  const bool near_an_end = (percent < 9.95 && part != 0) || (percent >= 99.5 && part < whole);
  return text_of("{:.{}f}%", part < whole ? std::min(percent, 99.9) : percent, near_an_end ? 1 : 0);
}

std::string format_duration(std::uint64_t nanoseconds) {
  auto value = static_cast<double>(nanoseconds);
  for (const char* unit : {"ns", "µs", "ms"}) {
    if (value < 999.5) return text_of("{:.3g} {}", value, unit);
    value /= 1000;
  }
  return value < 999.5 ? text_of("{:.3g} s", value) : text_of("{:.0f} s", value);
}

std::string listed(const std::vector<std::string>& items) {
  std::string list;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i != 0) list += i + 1 == items.size() ? " and " : ", ";
    list += items[i];
  }
  return list;
}

}  // namespace forebay::cli
