#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The rows of a trace, as docs/recording.md describes them. All inline, so the command writes the same.
namespace forebay::detail::trace_format {

inline constexpr int version = 2;
inline constexpr std::string_view preamble =
    "op,id,size,stream,time,thread,pool,label,stack,module,role\nversion,2,,,,,,,,,\n";
inline constexpr std::string_view preamble_of_version_1 =
    "op,id,size,stream,time,thread,pool,label\nversion,1,,,,,,\n";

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
  std::uint32_t stack{};  ///< For this and the next, 0 is none.
  std::uint32_t module{};
  std::string_view role{};
};

/// Only a quoted cell can hold it, whichever separator a reader assumes.
inline constexpr unsigned needs_quotes = 1;
/// At the start of a text: a spreadsheet would run that as a formula, or a reader trim it.
inline constexpr unsigned needs_apostrophe = 2;
/// A quote is doubled. A zero byte marks the end of a killed process's file.
inline constexpr unsigned needs_replacing = 4;

inline constexpr auto needs_of_byte = [] {
  std::array<std::uint8_t, 256> table{};
  const auto add = [&](std::string_view bytes, unsigned needs) {
    for (const char each : bytes) table[static_cast<unsigned char>(each)] |= static_cast<std::uint8_t>(needs);
  };
  add(" \t\r\n\v\f", needs_quotes | needs_apostrophe);
  add(",;|\"", needs_quotes);
  add("=+-@'", needs_apostrophe);
  add({"\"\0", 2}, needs_replacing);
  return table;
}();

inline constexpr std::string_view in_place_of_zero = "\u2400";
inline constexpr std::size_t longest_number = 20;

/// Enough for `write_row`.
[[nodiscard]] inline std::size_t room_for(const Row& row) noexcept {
  // Eight numbers, and the commas, quotes and apostrophes of a row that has them all.
  constexpr std::size_t without_text = 8 * longest_number + 20;
  const std::size_t text = std::min(row.name.size(), longest_text) + std::min(row.label.size(), longest_text);
  return row.op.size() + row.role.size() + without_text + in_place_of_zero.size() * text;
}

/// The next two return the end of what they have written.
inline char* write_text(char* out, std::string_view text) noexcept {
  if (text.empty()) return out;
  text = {text.data(), std::min(text.size(), longest_text)};
  unsigned needs = 0;
  for (const char each : text) needs |= needs_of_byte[static_cast<unsigned char>(each)];
  if ((needs & needs_quotes) != 0) *out++ = '"';
  if ((needs_of_byte[static_cast<unsigned char>(text.front())] & needs_apostrophe) != 0) *out++ = '\'';
  if ((needs & needs_replacing) == 0) {
    out = std::copy(text.begin(), text.end(), out);
  } else {
    for (const char& each : text) {
      if (each == '"') *out++ = '"';
      const std::string_view written = each == '\0' ? in_place_of_zero : std::string_view{&each, 1};
      out = std::copy(written.begin(), written.end(), out);
    }
  }
  if ((needs & needs_quotes) != 0) *out++ = '"';
  return out;
}

inline char* write_row(char* out, const Row& row) noexcept {
  out = std::copy(row.op.begin(), row.op.end(), out);
  *out++ = ',';
  if (row.address) {
    *out++ = '0';
    *out++ = 'x';
    out = std::to_chars(out, out + longest_number, *row.address, 16).ptr;
  } else {
    out = write_text(out, row.name);
  }
  for (const auto* number : {&row.size, &row.stream, &row.time, &row.thread, &row.pool}) {
    *out++ = ',';
    if (*number) out = std::to_chars(out, out + longest_number, **number).ptr;
  }
  *out++ = ',';
  out = write_text(out, row.label);
  for (const std::uint32_t number : {row.stack, row.module}) {
    *out++ = ',';
    if (number != 0) out = std::to_chars(out, out + longest_number, number).ptr;
  }
  *out++ = ',';
  out = std::copy(row.role.begin(), row.role.end(), out);
  *out++ = '\n';
  return out;
}

inline void append_row(std::string& out, const Row& row) {
  const std::size_t before = out.size();
  out.resize(before + room_for(row));
  out.resize(static_cast<std::size_t>(write_row(out.data() + before, row) - out.data()));
}

}  // namespace forebay::detail::trace_format
