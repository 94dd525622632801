#include "output/words.hpp"

#include <algorithm>
#include <array>
#include <optional>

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

struct Character {
  std::size_t length = 1;
  std::optional<char32_t> code{};  ///< Empty for a byte that starts no valid character.
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {1, lead};
  const std::size_t length = 2 + (lead >= 0xE0 ? 1 : 0) + (lead >= 0xF0 ? 1 : 0);
  if (lead < 0xC0 || lead > 0xF4 || text.size() < length) return {};
  char32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!continues_character(byte)) return {};
    code = code << 6 | (byte & 0x3F);
  }
  constexpr std::array<char32_t, 3> least{0x80, 0x800, 0x10000};
  const bool valid = code >= least.at(length - 2) && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
  return valid ? Character{length, code} : Character{};
}

std::string escaped(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto [length, code] = first_character(text);
    for (const char byte : text.substr(0, length)) {
      shown += code && !steers_display(*code) ? std::string{byte}
                                              : text_of("\\x{:02x}", static_cast<unsigned char>(byte));
    }
    text.remove_prefix(length);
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
  while (!text.empty()) {
    const auto [length, code] = first_character(text);
    valid += code ? text.substr(0, length) : "\uFFFD";
    text.remove_prefix(length);
  }
  return valid;
}

std::string format_count(std::size_t count) {
  return count < 1000 ? std::to_string(count) : text_of("{},{:03}", format_count(count / 1000), count % 1000);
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
