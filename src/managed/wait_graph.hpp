#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "device/waits.hpp"
#include "managed/claims.hpp"

namespace forebay::detail::paging {

/// A thread that is stopped, and what it needs to go on.
struct Waiter {
  enum class Need : std::uint8_t {
    every_end,    ///< Of `claims`: a fault, or the start of a later claim.
    every_close,  ///< Of `claims`: a call that makes a conflicting claim.
    any_end,      ///< Of `claims`: a call that needs room.
    mark,         ///< A synchronisation.
    turn,         ///< Either `mark`, or the end of `claims` and `functions`: a scope that opens.
  };

  pid_t thread{};
  Need need{};
  std::vector<const Claim*> claims{};
  Mark mark{};
  std::vector<Mark> functions{};
  RunningCallback callback{};
};

/// Why one waiter cannot go on before another does.
struct Dependency {
  enum class Reason : std::uint8_t { open_scope, same_stream, other_stream };

  std::size_t on{};  ///< The other's index.
  Reason reason{};
};

/// A wait-for graph, which finds the waiters that only each other could release. Any thread that it does not
/// know of is assumed to make progress, so it can miss a deadlock but never reports a false one.
class WaitGraph {
 public:
  WaitGraph(const std::vector<Waiter>& waiters, const std::vector<KnownWaits::StreamWait>& stream_waits);

  [[nodiscard]] bool is_stuck(std::size_t waiter) const { return stuck_[waiter]; }
  /// For one that is stuck: another that is.
  [[nodiscard]] Dependency dependency_of(std::size_t waiter) const;
  /// The cycle that a stuck waiter's dependencies lead into, each member waiting for the next.
  [[nodiscard]] std::vector<std::size_t> cycle_from(std::size_t waiter) const;

 private:
  /// One way for a waiter to proceed, which needs all of these waiters to proceed first.
  using Alternative = std::vector<Dependency>;

  [[nodiscard]] const Dependency* obstacle_in(const Alternative& alternative) const;

  std::vector<std::vector<Alternative>> alternatives_;
  std::vector<bool> stuck_;
};

}  // namespace forebay::detail::paging
