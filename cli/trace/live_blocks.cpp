#include "trace/live_blocks.hpp"

#include "output/format.hpp"
#include "output/words.hpp"
#include "trace/numbers.hpp"

namespace forebay::cli {

std::string BlockId::text() const {
  return name.empty() ? text_of("'{:#x}'", address) : in_quotes(name);
}

template <class Action>
auto LiveBlocks::in_table(const Key& key, const Action& action) {
  const auto& [address, name] = key.id;
  if (address != 0) return action(by_address_, SourceKey{address, key.source});
  if (name.empty()) return action(by_size_, SourceKey{key.bytes, key.source});
  // Most names are serial numbers, which need no string.
  if (const auto number = parse_integer<std::uint64_t>(name); number && name[0] != '0') {
    return action(by_number_, SourceKey{*number, key.source});
  }
  return action(by_name_, std::to_string(key.source).append(" ").append(name));
}

bool LiveBlocks::add(const Key& key, std::uint32_t index) {
  return in_table(key, [&](auto& table, const auto& place) {
    const std::size_t before = table.size();
    table.emplace(place, index);
    return table.size() > before;
  });
}

std::optional<std::uint32_t> LiveBlocks::find(const Key& key) {
  return in_table(key, [](auto& table, const auto& place) {
    const auto found = table.find(place);
    return found == table.end() ? std::nullopt : std::optional{found->second};
  });
}

std::optional<std::uint32_t> LiveBlocks::remove(const Key& key) {
  return in_table(key, [](auto& table, const auto& place) -> std::optional<std::uint32_t> {
    const auto found = table.find(place);
    if (found == table.end()) return std::nullopt;
    return table.extract(found).mapped();
  });
}

}  // namespace forebay::cli
