#pragma once

#include "report/summary.hpp"

namespace forebay::cli {

/// With fewer marked steps than this, growth is looked for between equal parts of the recording.
inline constexpr std::size_t fewest_steps_for_growth = 3;
/// And with fewer events than this, not at all.
inline constexpr std::size_t fewest_events_for_growth = 64;

/// The groups whose memory rises like a leak, the largest first; or the total, if it rises and no group does.
[[nodiscard]] std::vector<Growth> find_growth(const History& history);

}  // namespace forebay::cli
