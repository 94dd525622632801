#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <vector>

// How options are written, for a layer that has a table of its own. Each throws `Error` for a bad value.
namespace forebay::detail {

struct OptionPair {
  std::string_view key;
  std::string_view value;
};

/// Splits "key=value,key=value".
[[nodiscard]] std::vector<OptionPair> split_pairs(std::string_view pairs);
/// Runs `parse` if the pair has a value, and adds the key to what it throws.
void use_value(const OptionPair& pair, const std::function<void()>& parse);

[[nodiscard]] bool parse_switch(std::string_view word);
[[nodiscard]] std::size_t parse_count(std::string_view word, std::size_t most);

}  // namespace forebay::detail
