#pragma once

#include <map>
#include <vector>

#include "device/uses.hpp"
#include "pool/live_block.hpp"

namespace forebay::detail {

/// What delays the frees of a pool's blocks: uses by other streams, and locks. The pool's lock guards it.
class SharedUses {
 public:
  /// A preallocated entry, so that `enter` cannot fail.
  using Prepared = std::map<Address, Uses>::node_type;

  /// Marks the block as shared. Null if a racing free came first.
  [[nodiscard]] Uses* of(LiveBlock& block) {
    Uses& uses = uses_[block.base()];
    if (block.set_flags(block.flags() | shared_flag)) return &uses;
    if ((block.flags() & shared_flag) == 0) uses_.erase(block.base());
    return nullptr;
  }
  [[nodiscard]] static Prepared prepare(Timeline& timeline) {
    std::map<Address, Uses> one;
    one[0].add(timeline);
    return one.extract(one.begin());
  }
  void enter(LiveBlock& block, Prepared use) noexcept {
    use.key() = block.base();
    if (block.set_flags(block.flags() | shared_flag)) uses_.insert(std::move(use));
  }
  void forget(Address base) noexcept { uses_.erase(base); }

  /// Appends the work queued so far on the streams that use one block, or any block.
  void add_marks(Address base, std::vector<Mark>& marks) const {
    if (const auto found = uses_.find(base); found != uses_.end()) found->second.add_marks(marks);
  }
  void add_all_marks(std::vector<Mark>& marks) const {
    for (const auto& entry : uses_) entry.second.add_marks(marks);
  }
  [[nodiscard]] std::size_t blocks() const noexcept { return uses_.size(); }
  /// A tree node and one use for each.
  [[nodiscard]] std::size_t metadata_bytes() const noexcept {
    return blocks() * (sizeof(Address) + sizeof(Uses) + 4 * sizeof(void*) + sizeof(Uses::Use));
  }

  std::size_t locked_bytes{};
  std::size_t locked_blocks{};

 private:
  std::map<Address, Uses> uses_;
};

}  // namespace forebay::detail
