#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "trace/input.hpp"
#include "trace/sequence.hpp"

namespace forebay::cli {

/// The plain data of a Python pickle: containers, strings and integers. A pickle is a program that may import
/// and call anything; this knows only the instructions that build data, and refuses a file with any other.
/// A value may be shared, or contain itself, so a reader must not walk one blindly.
class Pickle {
 public:
  /// Names a value. Asking it for what it is not gives an empty answer, so lookups can be chained.
  using Value = std::uint32_t;
  static constexpr Value none = 0;

  /// Reads protocols 2 to 5. Throws `BadInput`.
  explicit Pickle(Input& input);

  [[nodiscard]] Value root() const { return root_; }
  /// If so, the containers hold what came before the cut, and their last items may lack parts.
  [[nodiscard]] bool cut_short() const { return cut_short_; }
  /// Every `Value` is less than this.
  [[nodiscard]] std::size_t values() const { return nodes_.size(); }

  [[nodiscard]] std::optional<std::uint64_t> number(Value value) const {
    return nodes_[value].type == Type::number ? std::optional{nodes_[value].datum} : std::nullopt;
  }
  [[nodiscard]] std::string_view text(Value value) const {
    const Node& node = nodes_[value];
    return node.type == Type::text ? std::string_view{letters_.begin() + node.datum, node.size} : "";
  }
  /// Of a list, a tuple or a set.
  [[nodiscard]] std::span<const Value> items(Value value) const { return contents(value, Type::list); }
  [[nodiscard]] bool is_list(Value value) const { return nodes_[value].type == Type::list; }
  /// A dictionary's value for `key`, or `none`.
  [[nodiscard]] Value member(Value value, std::string_view key) const;

 private:
  class Loader;

  /// `other` is what a trace has no use for: None, a truth value, a fraction, a negative or huge integer.
  enum class Type : std::uint8_t { other, number, text, list, dictionary };

  struct Node {
    std::uint64_t datum{};  ///< A number, or where its letters or items begin.
    std::uint32_t size{};
    Type type{};
    bool has_spare_room{};  ///< Its items may grow in place to the next power of two.
  };

  [[nodiscard]] std::span<const Value> contents(Value value, Type type) const {
    const Node& node = nodes_[value];
    return node.type == type ? std::span{items_.begin() + node.datum, node.size} : std::span<const Value>{};
  }

  Sequence<Node> nodes_;
  Sequence<Value> items_;  ///< A dictionary's keys and values take turns.
  Sequence<char> letters_;
  Value root_ = none;
  bool cut_short_ = false;
};

}  // namespace forebay::cli
