#include "base/option_syntax.hpp"

#include <algorithm>
#include <charconv>

namespace forebay::detail {
namespace {

/// Up to the first comma that is outside quotes.
std::size_t length_of_first_pair(std::string_view pairs) noexcept {
  bool quoted = false;
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    if (pairs[index] == '"') quoted = !quoted;
    if (pairs[index] == ',' && !quoted) return index;
  }
  return pairs.size();
}

}  // namespace

std::string parse_path(std::string_view word) {
  if (word.find('"') == std::string_view::npos) return std::string{word};
  bool well_quoted = word.size() >= 2 && word.front() == '"' && word.back() == '"';
  std::string path;
  for (std::size_t index = 1; well_quoted && index + 1 < word.size(); ++index) {
    if (word[index] == '"') well_quoted = ++index + 1 < word.size() && word[index] == '"';
    path += word[index];
  }
  if (!well_quoted) {
    fail(ErrorCode::invalid_argument,
         "{} has a stray quote; put the whole path in double quotes, and write a quote inside it twice",
         word);
  }
  return path;
}

bool parse_switch(std::string_view word) {
  return choose<bool>(
      word, {{"on", true}, {"off", false}, {"true", true}, {"false", false}, {"1", true}, {"0", false}});
}

std::size_t parse_count(std::string_view word, std::size_t most) {
  std::size_t count = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), count);
  if (error != std::errc{} || end != word.end() || count > most) {
    fail(ErrorCode::invalid_argument, "'{}' is not a whole number from 0 to {}", word, most);
  }
  return count;
}

std::vector<OptionPair> split_pairs(std::string_view pairs) {
  std::vector<OptionPair> split;
  while (!pairs.empty()) {
    const std::size_t length = length_of_first_pair(pairs);
    if (const std::string_view pair = trimmed(pairs.substr(0, length)); !pair.empty()) {
      const std::size_t equals = std::min(pair.find('='), pair.size());
      split.push_back(
          {trimmed(pair.substr(0, equals)), trimmed(pair.substr(std::min(equals + 1, pair.size())))});
    }
    pairs.remove_prefix(std::min(length + 1, pairs.size()));
  }
  return split;
}

void use_value(const OptionPair& pair, const std::function<void()>& parse) {
  if (pair.value.empty())
    fail(ErrorCode::invalid_argument, "option '{0}' needs a value: write {0}=VALUE", pair.key);
  try {
    parse();
  } catch (const Error& error) {
    fail(error.code(), "option '{}': {}", pair.key, error.what());
  }
}

void apply_options(std::string_view pairs, std::string_view owner, std::initializer_list<OptionSetter> keys) {
  for (const OptionPair& pair : split_pairs(pairs)) {
    const auto* const found = std::ranges::find(keys, pair.key, &OptionSetter::key);
    if (found == keys.end()) {
      std::string known;
      for (const OptionSetter& each : keys) append_to_list(known, each.key);
      fail(ErrorCode::invalid_argument, "unknown option '{}' for {}; the known ones are {}", pair.key, owner,
           known);
    }
    use_value(pair, [&] { found->set(pair.value); });
  }
}

}  // namespace forebay::detail
