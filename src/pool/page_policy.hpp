#pragma once

#include <cstddef>
#include <vector>

#include "pool/block.hpp"
#include "pool/settings.hpp"

// The growth policy of a pool with virtual memory management (VMM). It is plain arithmetic, with no lock and
// no driver call.
namespace forebay::detail {

/// Decides when a pool moves idle pages in place of taking new ones.
///
/// It remaps them once the pool would exceed the peak of live bytes by more than a *slack*. But a loop asks
/// again for the address ranges that it lost, and would move the same pages forever. So the slack widens each
/// time that such a range is refilled, until a rise of the peak shows that the program has entered another
/// phase.
class MovePolicy {
 public:
  /// Where a move is far cheaper than idle memory, the slack widens only a little.
  explicit MovePolicy(bool moves_are_cheap) noexcept : moves_are_cheap_{moves_are_cheap} {}

  /// Called for each request that the heap cannot serve, with the peak including that request.
  void note_miss(std::size_t request, std::size_t peak) noexcept;
  /// `refill` says that the addresses have had memory before.
  void note_growth(std::size_t bytes, std::size_t moved, bool refill) noexcept;
  /// Resets the policy, since ranges that a trim unmaps are no evidence of a loop.
  void note_release() noexcept { peak_ = earlier_peak_ = vacated_ = refilled_ = 0; }
  /// Whether the last miss should move pages, given that growth would bring the pool to `reserved`.
  [[nodiscard]] bool moves(std::size_t reserved, std::size_t limit) const noexcept;
  /// Whether a growing program has left much idle memory that cannot move, because small blocks pin handles
  /// that are too large.
  [[nodiscard]] bool is_fragmented(std::size_t reserved) const noexcept;

 private:
  const bool moves_are_cheap_;
  std::size_t peak_{};
  std::size_t vacated_{};  // Bytes that moves have unmapped and that have not been refilled.
  bool is_largest_miss_{};
  // These three begin again whenever the peak has risen by enough.
  std::size_t earlier_peak_{};
  std::size_t refilled_{};
  std::size_t largest_miss_{};
};

/// Chooses the sizes of physical handles. A driver's cost is per handle, whatever its size, but only a wholly
/// free handle can be moved or released.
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
