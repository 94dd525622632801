#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "report/tallies.hpp"

namespace forebay::cli {

/// As much of a trace as a page can hold. Each moment that it keeps has exact figures: the blocks that it
/// cannot list are still counted, in `unlisted`.
struct Excerpt {
  struct Moment {
    Position position{};
    std::uint64_t reserved_bytes{};
  };

  struct Block {
    std::uint32_t allocation{};
    std::uint32_t start{};  ///< It is live from this moment,
    std::uint32_t end{};    ///< and no longer at this one.
    std::uint16_t stream{};
  };

  /// For each band of the timeline, how its unlisted bytes change at each moment. Empty if every live block
  /// is listed.
  using Unlisted = std::vector<std::vector<std::int64_t>>;

  std::vector<Moment> moments;  ///< The start, the peak, the failure and the end are always among them.
  std::vector<Block> blocks;    ///< In order of birth.
  std::vector<Position> steps;
  std::vector<Position> segment_changes;

  std::vector<std::uint32_t> series;  ///< The groups that have a colour. The rest share a last band.
  Unlisted unlisted;
  std::vector<std::uint32_t> module_series;  ///< Likewise, of `ModuleGroups`.
  Unlisted unlisted_by_module;
  Unlisted unlisted_by_role;           ///< In the order of `Role`.
  std::vector<std::uint32_t> tallied;  ///< The groups in the table of totals.
  std::string thinned;                 ///< What was left out, in sentences.

  /// The first moment at or after a position.
  [[nodiscard]] std::uint32_t moment_at(Position position) const;
};

/// Keeps at most `max_blocks` blocks, and the rest in proportion.
[[nodiscard]] Excerpt make_excerpt(const History& history, const Summary& summary, const Tallies& tallies,
                                   std::size_t max_blocks);

}  // namespace forebay::cli
