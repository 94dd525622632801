#pragma once

#include <cstddef>
#include <vector>

#include "pool/block.hpp"
#include "pool/settings.hpp"

// How a paged pool grows. It is plain arithmetic; page_policy.cpp gives the reasons for its constants.
namespace forebay::detail {

/// Decides when a pool moves idle pages in place of taking new ones.
///
/// It moves them once it would hold a *slack* more than the peak of live bytes. But a loop comes back for the
/// addresses that it has lost, and would move the same pages for ever. So the slack widens with each refill
/// of such addresses, until the peak rises again and shows that the program has moved on.
class MovePolicy {
 public:
  /// Where a move is far cheaper than idle memory, the slack widens only a little.
  explicit MovePolicy(bool moves_are_cheap) noexcept : moves_are_cheap_{moves_are_cheap} {}

  /// Hears of each request that the heap cannot serve, and of the peak with that request.
  void note_miss(std::size_t request, std::size_t peak) noexcept;
  /// `refill` says that the addresses have had memory before.
  void note_growth(std::size_t bytes, std::size_t moved, bool refill) noexcept;
  /// The addresses that a pool gives up of its own accord say nothing of a loop, so it starts afresh.
  void note_release() noexcept { peak_ = earlier_peak_ = vacated_ = refilled_ = 0; }
  /// For the last miss, if growth would bring the pool to `reserved`.
  [[nodiscard]] bool moves(std::size_t reserved, std::size_t limit) const noexcept;
  /// Whether a program that is no loop has left much idle memory that cannot move. Then small blocks pin
  /// handles that are too large.
  [[nodiscard]] bool is_fragmented(std::size_t reserved) const noexcept;

 private:
  const bool moves_are_cheap_;
  std::size_t peak_{};
  std::size_t vacated_{};  // By moves, and not yet refilled.
  bool unprecedented_{};
  // These three begin again whenever the peak has risen by enough.
  std::size_t earlier_peak_{};
  std::size_t refilled_{};
  std::size_t largest_miss_{};
};

/// A driver charges by the handle, whatever its size, but only a handle that is wholly free can move or go
/// back.
class HandleSizes {
 public:
  /// For a pool that is about to hold `reserved`, and has `handles` so far.
  HandleSizes(const Settings& settings, std::size_t limit, std::size_t reserved, std::size_t handles,
              bool fragmented = false) noexcept;

  [[nodiscard]] std::size_t largest() const noexcept { return largest_; }

  /// Rounds a growth up, so that small blocks share a handle.
  [[nodiscard]] std::size_t round(std::size_t bytes) const noexcept;
  /// The handles for the `fresh` pages of a growth that serves `block`.
  [[nodiscard]] std::vector<PageHandle> cut(Span fresh, Span block) const;

 private:
  std::size_t step_;
  std::size_t largest_;
};

}  // namespace forebay::detail
