#pragma once

#include <array>
#include <charconv>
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

inline void append_number(std::string& out, std::uint64_t number, int base) {
  std::array<char, 20> digits;  // NOLINT(cppcoreguidelines-pro-type-member-init): written before it is read
  const char* const end = std::to_chars(digits.begin(), digits.end(), number, base).ptr;
  out.append(digits.data(), static_cast<std::size_t>(end - digits.data()));
}

/// An apostrophe keeps a spreadsheet from running the text as a formula, and a reader from trimming it.
inline void append_text(std::string& out, std::string_view text) {
  if (text.empty()) return;
  constexpr std::string_view needs_apostrophe = "=+-@' \t\r\n\v\f";
  constexpr std::string_view needs_quotes = ",;|\" \t\r\n\v\f";
  text = text.substr(0, longest_text);
  const bool quoted = text.find_first_of(needs_quotes) != std::string_view::npos;
  if (quoted) out += '"';
  if (needs_apostrophe.find(text.front()) != std::string_view::npos) out += '\'';
  for (const char each : text) {
    if (each == '"') out += '"';
    if (each == '\0') {
      out += "\u2400";  // A zero byte marks the end of a killed process's file.
    } else {
      out += each;
    }
  }
  if (quoted) out += '"';
}

inline void append_row(std::string& out, const Row& row) {
  out += row.op;
  out += ',';
  if (row.address) {
    out += "0x";
    append_number(out, *row.address, 16);
  } else {
    append_text(out, row.name);
  }
  for (const auto* number : {&row.size, &row.stream, &row.time, &row.thread, &row.pool}) {
    out += ',';
    if (*number) append_number(out, **number, 10);
  }
  out += ',';
  append_text(out, row.label);
  out += '\n';
}

}  // namespace forebay::detail::trace_format
