#pragma once

#include <sys/types.h>

#include <list>
#include <optional>
#include <vector>

#include "managed/device_space.hpp"

namespace forebay::detail::paging {

/// The use of a range, in one place, by the work between two steps on a stream.
struct Claim {
  /// Pages that belong somewhere else, and go back when the work ends.
  struct Borrowed {
    Span span;
    DeviceState* home{};
  };

  Span bytes;
  Span span;  ///< The pages around `bytes`.
  bool writes{};
  /// Null for a copy, fill or launch, which works on the host's memory.
  Window* window{};
  /// For a launch: the device that is taken to have touched the pages.
  DeviceState* launched_on{};
  pid_t opener{};
  const void* stream{};  ///< Its `identity`; null for the calling thread.
  /// Its end comes after all the stream's work up to here.
  Mark last_work{};
  bool open = true;  ///< More work may yet be queued in it.
  bool started{};    ///< The stream has reached it.
  /// It belongs to a scope, and host accesses wait for its end. No function that was queued before its start
  /// can still need the range.
  bool acquired{};
  std::vector<Borrowed> borrowed{};

  [[nodiscard]] bool is_running_launch() const noexcept { return started && launched_on != nullptr; }
  /// Claims on the same window share memory, so the program must order them itself, as with any block.
  [[nodiscard]] bool conflicts_with(const Claim& other) const noexcept {
    return span.overlaps(other.span) && window != other.window && (writes || other.writes);
  }
};

/// Oldest first. A claim starts only when the earlier ones that conflict with it have ended. Those were all
/// closed when it was made, and so depend only on work queued before it: streams cannot wait in a cycle.
using Claims = std::list<Claim>;

/// The parts of `span` that are overlapped by the claims which `takes` accepts, sorted and disjoint. `extent`
/// selects which of a claim's spans counts.
template <class Predicate>
[[nodiscard]] std::vector<Span> inside(const Claims& claims, Span span, const Predicate& takes,
                                       Span Claim::* extent = &Claim::span) {
  std::vector<Span> taken;
  for (const Claim& each : claims) {
    if ((each.*extent).overlaps(span) && takes(each)) taken.push_back((each.*extent).within(span));
  }
  return merged(std::move(taken));
}

/// The rest of `span`.
template <class Predicate>
[[nodiscard]] std::vector<Span> outside(const Claims& claims, Span span, const Predicate& takes,
                                        Span Claim::* extent = &Claim::span) {
  return without({span}, inside(claims, span, takes, extent));
}

}  // namespace forebay::detail::paging
