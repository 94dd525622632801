#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "pool/checker.hpp"
#include "pool/live_block.hpp"
#include "pool/storage.hpp"

namespace forebay::detail {

/// A pool's part in checked mode: room for guards, and the freed blocks that wait for the checker.
class Checking {
 public:
  explicit Checking(PoolState& pool);

  [[nodiscard]] PoolChecker& checker() const noexcept { return *checker_; }
  [[nodiscard]] void* allocate(const Request& plain, StreamState& stream);
  /// Gives the block to the checker, if a free has just delayed it.
  void announce_delay(Address base, StreamState* stream, const Position& position);
  /// Lets a freed block be reused after the marks.
  void end_delay(Address base, const std::vector<Mark>& marks) noexcept;

  // These two need the pool's lock.
  void delay(const LiveBlock& block, std::vector<Mark> marks) {
    delayed_[block.base()] = {block.parts(), std::move(marks)};
  }
  [[nodiscard]] std::vector<Freed> delayed() const;

 private:
  struct Delayed {
    Freed freed;
    /// Empty once the checker has been given them.
    std::optional<std::vector<Mark>> marks;
  };

  /// Empty if the guarded block would be too large, or if the request is part of a capture.
  [[nodiscard]] std::optional<Request> with_guards(const Request& plain) const noexcept;

  PoolState& pool_;
  Storage& storage_;
  std::unordered_map<Address, Delayed> delayed_;
  const std::unique_ptr<PoolChecker> checker_;
};

}  // namespace forebay::detail
