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

/// Holds one pool's freed blocks from reuse, poisons them, and inspects them before they go back. It never
/// waits for a user's stream. One thread at a time. What a failing driver keeps it from seeing goes
/// unchecked.
///
/// Where `driver` is false, as in a callback or a capture, a member calls none.
class Quarantine {
 public:
  Quarantine(PoolState& pool, Probe& probe);

  /// `stream` is that of the free, if work may be queued on it, and `timeline` is its.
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

  /// The guards of a block, on their way to the host in its free's stream. They are checked even if the block
  /// has to give way before its work is done.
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
  /// False if the block is not poisoned by it.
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
  std::list<Held> waiting_;  // For work that the poison cannot be queued behind.
  std::list<GuardReadback> readings_;
  std::size_t bytes_{};
  std::size_t newest_bytes_{};
};

}  // namespace forebay::detail
