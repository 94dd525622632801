#pragma once

#include <map>
#include <memory>
#include <vector>

#include "base/bytes.hpp"
#include "workspace/source.hpp"

namespace forebay::detail {

/// The blocks of an arena that `Workspace::keep` has been asked about. Such a block is freed by whichever
/// lets go of it last: the arena, or a token.
class KeptBlocks {
 public:
  /// A token for the allocation at `memory`, which is in the arena's `block`.
  [[nodiscard]] std::shared_ptr<void> keep(const BlockSource& source, Address block, Address memory);
  /// Whether a token is left for an allocation of `block` at or after `start`.
  [[nodiscard]] bool any_from(Address block, Address start) noexcept;
  /// The arena is done with `block`. False if freeing it is still the arena's job.
  [[nodiscard]] bool let_go(Address block) noexcept { return blocks_.erase(block) != 0; }

 private:
  struct Owner;
  struct Token {
    std::shared_ptr<Owner> owner;
    Address memory{};
  };
  struct Block {
    std::shared_ptr<Owner> owner;
    std::vector<std::weak_ptr<Token>> tokens;

    void forget_dropped_tokens() noexcept;
  };

  std::map<Address, Block> blocks_;
};

}  // namespace forebay::detail
