#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The pieces of the command's sentences.
namespace forebay::cli {

/// Text from a file as valid UTF-8 that cannot steer a terminal or reorder a line: other bytes become \xNN.
/// Past `longest` bytes its middle is left out.
[[nodiscard]] std::string showable(std::string_view text, std::size_t longest = 300);
/// The same, short and in quotes, for a message.
[[nodiscard]] std::string in_quotes(std::string_view text);
/// The text unchanged, but for U+FFFD in place of each invalid UTF-8 sequence.
[[nodiscard]] std::string valid_utf8(std::string_view text);

/// "1,234,567".
[[nodiscard]] std::string format_count(std::size_t count);
/// "1 free", "1,024 frees".
[[nodiscard]] std::string count_of(std::size_t count, std::string_view noun);
/// "0.4%", "37%".
[[nodiscard]] std::string percent_of(std::uint64_t part, std::uint64_t whole);
/// "850 ns", "12.5 ms", "3.2 s".
[[nodiscard]] std::string format_duration(std::uint64_t nanoseconds);
/// "a", "a and b", "a, b and c".
[[nodiscard]] std::string listed(const std::vector<std::string>& items);

}  // namespace forebay::cli
