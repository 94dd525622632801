#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "../../src/base/hash.hpp"
#include "trace/live_blocks.hpp"
#include "trace/sequence.hpp"

namespace forebay::cli {

/// Distinguishes a double free from the free of a block that is older than the recording. A table of every id
/// would be larger than the trace, so each free leaves a 64-bit hash, and those are searched once at the end.
class FreedIds {
 public:
  struct Stray {
    std::string id;
    std::size_t line{};
    std::size_t frees_before{};
  };

  void add(std::uint16_t source, BlockId id) { hashes_.push_back(hash_of(source, id)); }

  /// For a free that matches no live block. Returns false if the id has had one of those before.
  bool add_stray(std::uint16_t source, BlockId id, std::size_t line) {
    return strays_.try_emplace(hash_of(source, id), Stray{id.text(), line, hashes_.size()}).second;
  }

  [[nodiscard]] std::size_t strays() const { return strays_.size(); }

  /// The first stray free of an id that had been freed already, or null.
  [[nodiscard]] const Stray* first_double_free() const {
    const Stray* first = nullptr;
    for (std::size_t i = 0; i < hashes_.size() && !strays_.empty(); ++i) {
      const auto found = strays_.find(hashes_[i]);
      if (found == strays_.end() || i >= found->second.frees_before) continue;
      if (first == nullptr || found->second.line < first->line) first = &found->second;
    }
    return first;
  }

 private:
  static std::uint64_t hash_of(std::uint16_t source, BlockId id) {
    return (id.name.empty() ? id.address : std::hash<std::string_view>{}(id.name)) +
           detail::fibonacci_hash(source);
  }

  Sequence<std::uint64_t> hashes_;
  std::unordered_map<std::uint64_t, Stray> strays_;
};

}  // namespace forebay::cli
