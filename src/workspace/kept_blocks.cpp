#include "workspace/kept_blocks.hpp"

#include <algorithm>
#include <utility>

namespace forebay::detail {

struct KeptBlocks::Owner {
  explicit Owner(BlockSource from) noexcept : source{std::move(from)} {}
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;
  ~Owner() { source.free(pointer_to(block)); }

  const BlockSource source;
  Address block{};
};

void KeptBlocks::Block::forget_dropped_tokens() noexcept {
  std::erase_if(tokens, [](const auto& token) { return token.expired(); });
}

std::shared_ptr<void> KeptBlocks::keep(const BlockSource& source, Address block, Address memory) {
  auto found = blocks_.find(block);
  if (found == blocks_.end()) {
    found = blocks_.emplace(block, Block{std::make_shared<Owner>(source), {}}).first;
    // Last, so that a failure above does not free it.
    found->second.owner->block = block;
  }
  Block& kept = found->second;
  if (kept.tokens.size() == kept.tokens.capacity()) kept.forget_dropped_tokens();
  auto token = std::make_shared<Token>(Token{kept.owner, memory});
  kept.tokens.push_back(token);
  return token;
}

bool KeptBlocks::any_from(Address block, Address start) noexcept {
  const auto found = blocks_.find(block);
  if (found == blocks_.end()) return false;
  found->second.forget_dropped_tokens();
  return std::ranges::any_of(found->second.tokens, [&](const std::weak_ptr<Token>& each) {
    const std::shared_ptr<Token> token = each.lock();
    return token && token->memory >= start;
  });
}

}  // namespace forebay::detail
