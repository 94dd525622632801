#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

namespace forebay::cli {

/// How a file names a block. With neither address nor name, a free belongs to any block of its size.
struct BlockId {
  std::uint64_t address{};
  std::string_view name{};

  /// For a message.
  [[nodiscard]] std::string text() const;
};

/// A number that is unique only within one source.
struct SourceKey {
  std::uint64_t number{};
  std::uint16_t source{};

  bool operator==(const SourceKey&) const = default;
  struct Hash {
    std::size_t operator()(const SourceKey& key) const noexcept {
      return key.number ^ (std::uint64_t{key.source} << 48);
    }
  };
};

/// Finds a live block's index from its name in the file.
class LiveBlocks {
 public:
  struct Key {
    std::uint16_t source{};
    BlockId id;
    std::uint64_t bytes{};  ///< Matters only for a block with no id.
  };

  /// Returns false, and changes nothing, if the id is live already.
  bool add(const Key& key, std::uint32_t index);
  [[nodiscard]] std::optional<std::uint32_t> find(const Key& key);
  std::optional<std::uint32_t> remove(const Key& key);

 private:
  template <class Action>
  auto in_table(const Key& key, const Action& action);

  std::unordered_map<SourceKey, std::uint32_t, SourceKey::Hash> by_address_;
  std::unordered_map<SourceKey, std::uint32_t, SourceKey::Hash> by_number_;
  std::unordered_map<std::string, std::uint32_t> by_name_;
  std::unordered_multimap<SourceKey, std::uint32_t, SourceKey::Hash> by_size_;
};

}  // namespace forebay::cli
