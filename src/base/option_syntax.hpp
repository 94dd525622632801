#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "base/fail.hpp"
#include "base/words.hpp"

// How options are written, for a layer that has a table of its own. Each throws `Error` for a bad value.
namespace forebay::detail {

struct OptionSetter {
  std::string_view key;
  std::function<void(std::string_view value)> set;
};

/// Gives each value of "key=value,key=value" to its key's setter. `owner`, such as "a workspace", is for the
/// error of an unknown key.
void apply_options(std::string_view pairs, std::string_view owner, std::initializer_list<OptionSetter> keys);

[[nodiscard]] bool parse_switch(std::string_view word);
[[nodiscard]] std::size_t parse_count(std::string_view word, std::size_t most);

template <class Value>
[[nodiscard]] Value choose(std::string_view word,
                           std::initializer_list<std::pair<std::string_view, Value>> choices) {
  const std::string lower = lower_case(word);
  std::string known;
  for (const auto& [name, value] : choices) {
    if (name == lower) return value;
    append_to_list(known, name);
  }
  fail(ErrorCode::invalid_argument, "'{}' is not one of {}", word, known);
}

}  // namespace forebay::detail
