#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <vector>

#include "check/ledger.hpp"
#include "check/probe.hpp"

namespace forebay::detail {

class PoolState;

/// Keeps one pool's freed blocks from reuse, poisons them, and inspects them before they are released. It
/// never waits for a user's stream. One thread may use it at a time. If the driver fails, the affected bytes
/// go unchecked.
///
/// A member calls no driver if its argument `driver` is false, as in a callback or a capture.
class Quarantine {
 public:
  Quarantine(PoolState& pool, Probe& probe);

  /// `stream` is the freeing stream if work may be queued on it, and `timeline` is that stream's timeline.
  void admit(std::shared_ptr<CheckedBlock> block, std::vector<Mark> marks, StreamState* stream,
             const Timeline* timeline, bool driver);
  /// Acts on the work that has finished, looking at the oldest `most` of each list.
  void catch_up(std::size_t most, bool driver);
  /// Inspects all that no work is pending on, live blocks' guards included.
  void inspect_everything(const PoolChecker& checker, bool driver);
  void release_everything(bool driver);
  [[nodiscard]] std::vector<Mark> pending_marks() const;

 private:
  struct Held {
    std::shared_ptr<CheckedBlock> block;
    std::vector<Mark> marks;
    Patterns poison;
    /// A forked child counts its parent's queued work as done, although it never ran.
    std::uint32_t depth = fork_depth();
  };

  /// A block's guards, being copied to the host on the freeing stream. They are checked even if the block
  /// leaves the quarantine before that copy is complete.
  struct GuardReadback {
    std::shared_ptr<CheckedBlock> block;
    std::vector<std::uint8_t> seen;
    Mark mark;
    std::uint32_t depth = fork_depth();
  };

  struct Inspection {
    CheckedBlock* block;
    BlockFacts facts;
    Patterns patterns;
  };

  [[nodiscard]] bool can_reach(bool driver) const noexcept { return driver || probe_.is_direct(); }
  [[nodiscard]] static Inspection inspection_of(const Held& held);
  void inspect(const std::vector<Inspection>& inspections);
  void poison_now(Held& held);
  /// Returns false if it did not queue the poison.
  bool queue_checks(Held& held, StreamState& stream, const Timeline& timeline);
  [[nodiscard]] bool is_over(std::size_t bytes, std::size_t blocks) const noexcept;
  void trim(bool driver);
  void release(const std::vector<Held>& leaving, bool driver);

  PoolState& pool_;
  Probe& probe_;
  const std::size_t max_bytes_;
  const std::size_t max_poison_;

  // Oldest first.
  std::deque<Held> poisoned_;
  std::list<Held> waiting_;  // Blocks that wait for work behind which the poison cannot be queued.
  std::list<GuardReadback> readings_;
  std::size_t bytes_{};
  std::size_t newest_bytes_{};
};

}  // namespace forebay::detail
