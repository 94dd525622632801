#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace forebay::cli {

/// Numbers strings in the order in which they are first seen. The empty one is 0.
class Names {
 public:
  Names() { number(""); }
  Names(const Names&) = delete;
  Names& operator=(const Names&) = delete;

  std::uint32_t number(std::string_view name) {
    if (const auto found = numbers_.find(name); found != numbers_.end()) return found->second;
    const auto added = numbers_.emplace(name, static_cast<std::uint32_t>(names_.size())).first;
    names_.emplace_back(added->first);
    return added->second;
  }

  [[nodiscard]] std::string_view operator[](std::uint32_t number) const { return names_[number]; }
  [[nodiscard]] std::vector<std::string> all() const { return {names_.begin(), names_.end()}; }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_map<std::string, std::uint32_t, Hash, std::equal_to<>> numbers_;
  std::vector<std::string_view> names_;
};

}  // namespace forebay::cli
