#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "check/clock.hpp"
#include "check/findings.hpp"

namespace forebay::detail {

/// One range of a copy, fill or launch.
struct RangeAccess {
  Epoch epoch;
  Span bytes;
  bool writes{};
  std::string_view work;
  const Stack* stack{};
};

/// Work on a freed block that may be unfinished. The stream of the free may reuse that memory at once.
struct Hazard {
  RangeAccess access;
  BlockFacts block;
};

/// Adds a hazard. For each stream, only the latest one that the host has not waited for is kept.
void add_hazard(std::vector<Hazard>& hazards, const Hazard& hazard);

/// The queued work on one block that later work, or the block's free, could race with.
class History {
 public:
  /// Records that the block may reuse the memory of these hazards, all of which precede `allocation`.
  void inherit(std::vector<Hazard> hazards, Epoch allocation);
  /// Delays the block's reuse until after the work that the clock covers at the time of the free.
  void keep_for(const std::shared_ptr<const Clock>& clock);
  /// Likewise, for the work that the clock covers now.
  void keep_until(const Clock& clock) { kept_until_.join(clock); }

  /// Notes work that comes after `clock`. Gives the first race that it is part of.
  [[nodiscard]] std::optional<Misuse> add(const RangeAccess& access, const Clock& clock,
                                          const BlockFacts& block);
  /// Gives the first work that the block's free does not follow.
  [[nodiscard]] std::optional<Misuse> check_free(const BlockFacts& block) const;
  /// Appends the block's accesses that precede `clock`. The pool itself waits for the others.
  void export_hazards(const Clock& clock, const BlockFacts& block, std::vector<Hazard>& hazards) const;

 private:
  [[nodiscard]] const Hazard* unordered_hazard(const Clock& clock) const;
  void remember(const RangeAccess& access, const Clock& clock);

  std::vector<RangeAccess> accesses_;
  std::vector<Hazard> inherited_;
  Epoch allocation_;
  std::vector<std::shared_ptr<const Clock>> keepers_;
  Clock kept_until_;
};

}  // namespace forebay::detail
