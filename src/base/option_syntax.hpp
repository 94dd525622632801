#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "base/strings.hpp"

// How options are written, whichever table holds them. Each throws `Error` for a bad value.
namespace forebay::detail {

struct OptionPair {
  std::string_view key;
  std::string_view value;
};

/// Splits "key=value,key=value".
[[nodiscard]] std::vector<OptionPair> split_pairs(std::string_view pairs);
/// Runs `parse` if the pair has a value, and adds the key to what it throws.
void use_value(const OptionPair& pair, const std::function<void()>& parse);

struct OptionSetter {
  std::string_view key;
  std::function<void(std::string_view value)> set;
};

/// Gives each value of "key=value,key=value" to its key's setter. `owner`, such as "a workspace", is for the
/// error of an unknown key.
void apply_options(std::string_view pairs, std::string_view owner, std::initializer_list<OptionSetter> keys);

[[nodiscard]] bool parse_switch(std::string_view word);
[[nodiscard]] std::size_t parse_count(std::string_view word, std::size_t most);
/// In double quotes a path may hold commas, and a quote is written twice.
[[nodiscard]] std::string parse_path(std::string_view word);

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
