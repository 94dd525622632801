#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The rows of a trace, as docs/traces.md describes them. All inline, so that the command writes the same.
namespace forebay::detail::trace_format {

inline constexpr int version = 1;
inline constexpr std::string_view preamble = "op,id,size,stream,time,thread,pool,label\nversion,1,,,,,,\n";

/// So that a row stays within the longest line that readers take, with every character a quote.
inline constexpr std::size_t longest_text = std::size_t{256} << 10;

struct Row {
  std::string_view op;
  std::optional<std::uint64_t> address{};  ///< The id, if there is one; otherwise `name` is.
  std::string_view name{};
  std::optional<std::uint64_t> size{};
  std::optional<std::uint64_t> stream{};
  std::optional<std::uint64_t> time{};
  std::optional<std::uint64_t> thread{};
  std::optional<std::uint64_t> pool{};
  std::string_view label{};
};

inline constexpr std::string_view white_space = " \t\r\n\v\f";

/// By byte: those that only a quoted cell can hold, whichever separator a reader assumes.
inline constexpr auto needs_quotes = [] {
  std::array<bool, 256> table{};
  for (const std::string_view set : {white_space, std::string_view{",;|\""}}) {
    for (const char each : set) table[static_cast<unsigned char>(each)] = true;
  }
  return table;
}();

/// An apostrophe keeps a spreadsheet from running the text as a formula, and a reader from trimming it.
inline void append_text(std::string& out, std::string_view text) {
  if (text.empty()) return;
  text = text.substr(0, longest_text);
  const bool quoted =
      std::ranges::any_of(text, [](char each) { return needs_quotes[static_cast<unsigned char>(each)]; });
  if (quoted) out += '"';
  for (const std::string_view set : {white_space, std::string_view{"=+-@'"}}) {
    if (std::ranges::find(set, text.front()) != set.end()) out += '\'';
  }
  for (;;) {
    const auto* const odd = std::ranges::find_if(text, [](char each) { return each == '"' || each == '\0'; });
    out.append(text.data(), static_cast<std::size_t>(odd - text.begin()));
    if (odd == text.end()) break;
    // A zero byte marks the end of a killed process's file.
    out += *odd == '"' ? "\"\"" : "\u2400";
    text = {odd + 1, text.end()};
  }
  if (quoted) out += '"';
}

inline void append_row(std::string& out, const Row& row) {
  out += row.op;
  out += ',';
  // Six numbers of up to 20 characters, and their commas: one append costs less than twelve.
  std::array<char, 128> cells;  // NOLINT(cppcoreguidelines-pro-type-member-init): written before it is read
  constexpr std::ptrdiff_t longest_number = 20;
  char* end = cells.data();
  if (row.address) {
    *end++ = '0';
    *end++ = 'x';
    end = std::to_chars(end, end + longest_number, *row.address, 16).ptr;
  } else {
    append_text(out, row.name);
  }
  for (const auto* number : {&row.size, &row.stream, &row.time, &row.thread, &row.pool}) {
    *end++ = ',';
    if (*number) end = std::to_chars(end, end + longest_number, **number).ptr;
  }
  *end++ = ',';
  out.append(cells.data(), static_cast<std::size_t>(end - cells.data()));
  append_text(out, row.label);
  out += '\n';
}

}  // namespace forebay::detail::trace_format
