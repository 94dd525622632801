#pragma once

#include <string_view>

namespace forebay::pipes {

/// A built-in function that takes a pipe. prelude.cl defines it under `prefix` and its name.
struct BuiltIn {
  enum class End { read, write, either };

  std::string_view name;
  End end;
  unsigned arguments;
  bool has_indexed_form = false;  ///< with two arguments more
};

inline constexpr std::string_view prefix = "__forebay_";

[[nodiscard]] const BuiltIn* find_built_in(std::string_view name);

/// The other names that the language has for pipes, and that prelude.cl defines under `prefix`.
[[nodiscard]] bool is_reservation_word(std::string_view name);

}  // namespace forebay::pipes
