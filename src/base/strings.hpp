#pragma once

#include <string>
#include <string_view>

namespace forebay::detail {

[[nodiscard]] inline std::string_view trimmed(std::string_view word) noexcept {
  constexpr std::string_view blanks = " \t\r\n";
  const std::size_t first = word.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return word.substr(first, word.find_last_not_of(blanks) - first + 1);
}

/// ASCII only, so that the program's locale cannot change what an option means.
[[nodiscard]] constexpr char lower_case(char letter) noexcept {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

[[nodiscard]] inline std::string lower_case(std::string_view word) {
  std::string lower{word};
  for (char& letter : lower) letter = lower_case(letter);
  return lower;
}

inline void append_to_list(std::string& list, std::string_view item) {
  if (!list.empty()) list += ", ";
  list += item;
}

}  // namespace forebay::detail
