// A leak raises the floor: the least that stays live. Comparing floors, not single readings, keeps a cache
// that is emptied now and then, or a batch of varying size, from looking like one.
#include "report/growth.hpp"

#include <algorithm>
#include <array>

namespace forebay::cli {
namespace {

// Readings are compared by quarters. A lazy start can raise the floor once or twice, but hardly three times.
constexpr std::size_t quarters = 4;
constexpr std::size_t max_readings = 64;
// Without steps. The first part is left out, since that is where a program builds its state.
constexpr std::size_t parts_of_a_recording = 9;

struct Level {
  std::uint64_t bytes{};
  std::uint64_t blocks{};

  void change(std::uint64_t size, bool frees) {
    bytes = frees ? bytes - size : bytes + size;
    blocks = frees ? blocks - 1 : blocks + 1;
  }
  void lower_to(Level other) {
    bytes = std::min(bytes, other.bytes);
    blocks = std::min(blocks, other.blocks);
  }
};

/// One group's readings so far.
class Trend {
 public:
  Level now;
  Level lowest;  ///< Since the last reading.

  void read(Level level, std::size_t part) {
    rose_ = rose_ || (floors_[0].bytes != unread.bytes && level.bytes > previous_);
    floors_.at(part).lower_to(level);
    if (part == 0) early_ceiling_ = std::max(early_ceiling_, level.bytes);
    fell_ = fell_ || level.bytes < previous_;
    previous_ = level.bytes;
    lowest = now;
  }

  [[nodiscard]] bool rises(std::size_t parts) const {
    bool more_blocks = true;
    for (std::size_t part = 1; part < parts; ++part) {
      if (floors_.at(part).bytes <= floors_.at(part - 1).bytes) return false;
      more_blocks = more_blocks && floors_.at(part).blocks > floors_.at(part - 1).blocks;
    }
    // A buffer that keeps being replaced by a larger one adds no blocks, but it never shrinks either.
    return floors_.at(parts - 1).bytes > early_ceiling_ && (more_blocks || !fell_);
  }

  /// By how much it has come down, if it never rose.
  [[nodiscard]] std::uint64_t steady_fall(std::size_t parts) const {
    return rose_ ? 0 : early_ceiling_ - floors_.at(parts - 1).bytes;
  }

  [[nodiscard]] Level floor(std::size_t part) const { return floors_.at(part); }

 private:
  static constexpr Level unread{UINT64_MAX, UINT64_MAX};

  std::array<Level, quarters> floors_{unread, unread, unread, unread};
  std::uint64_t early_ceiling_ = 0;
  std::uint64_t previous_ = 0;
  bool fell_ = false;
  bool rose_ = false;
};

class GrowthSearch {
 public:
  explicit GrowthSearch(const History& history)
      : history_{history},
        by_steps_{history.steps().size() >= min_steps_for_growth},
        readings_{by_steps_ ? std::min(history.steps().size(), max_readings) : parts_of_a_recording - 1},
        parts_{std::min(readings_, quarters)},
        trends_(history.groups() + 1) {}

  std::vector<Growth> run() {
    take_readings();
    const bool total_rises = trends_.back().rises(parts_);
    // A phase builds memory up too, but gives it back.
    const auto stays = [&](const Trend& trend) {
      return by_steps_ || trend.now.bytes >= trend.floor(parts_ - 1).bytes;
    };
    if (!by_steps_ && !total_rises) return {};
    std::vector<Growth> found;
    for (std::uint32_t group = 0; group < history_.groups(); ++group) {
      if (!trends_[group].rises(parts_) || !stays(trends_[group])) continue;
      found.push_back(growth_of(trends_[group], group, {history_.name_of(group), history_.is_label(group)}));
    }
    if (!total_rises && replaces_other_memory(found)) return {};
    if (found.empty() && total_rises && stays(trends_.back())) {
      found.push_back(growth_of(trends_.back(), std::nullopt, {"all blocks together"}));
    }
    std::stable_sort(found.begin(), found.end(),
                     [](const Growth& a, const Growth& b) { return a.bytes > b.bytes; });
    return found;
  }

 private:
  /// Blocks from before the recording have no label, so the label of their successors rises as they go.
  [[nodiscard]] bool replaces_other_memory(const std::vector<Growth>& found) const {
    std::uint64_t risen = 0;
    std::uint64_t fallen = 0;
    for (const Growth& growth : found) risen += growth.bytes;
    for (std::uint32_t group = 0; group < history_.groups(); ++group)
      fallen += trends_[group].steady_fall(parts_);
    return fallen >= risen / 2 + risen % 2;
  }

  [[nodiscard]] std::size_t step_of(std::size_t reading) const {
    return reading * (history_.steps().size() - 1) / (readings_ - 1);
  }

  [[nodiscard]] Position end_of_part(std::size_t part) const {
    return history_.start() + (history_.end() - history_.start()) * (part + 1) / parts_of_a_recording;
  }

  void take_readings() {
    std::size_t taken = 0;
    bool warm = by_steps_;
    const auto read_before = [&](Position position) {
      if (!warm && position > end_of_part(0)) {
        for (Trend& trend : trends_) trend.lowest = trend.now;
        warm = true;
      }
      while (taken < readings_ &&
             position > (by_steps_ ? history_.steps()[step_of(taken)] : end_of_part(taken + 1))) {
        for (Trend& trend : trends_)
          trend.read(by_steps_ ? trend.now : trend.lowest, taken * parts_ / readings_);
        ++taken;
      }
    };
    history_.for_each_change([&](Position position, std::uint32_t group, std::uint64_t bytes, bool frees) {
      read_before(position);
      for (Trend* trend : {&trends_[group], &trends_.back()}) {
        trend->now.change(bytes, frees);
        trend->lowest.lower_to(trend->now);
      }
    });
    read_before(History::never);
  }

  [[nodiscard]] Growth growth_of(const Trend& trend, std::optional<std::uint32_t> group,
                                 GroupName name) const {
    const Level first = trend.floor(0);
    const Level last = trend.floor(parts_ - 1);
    // A rising floor is the first reading of its part.
    const std::size_t last_part_begins = ((parts_ - 1) * readings_ + parts_ - 1) / parts_;
    return {group, std::move(name), last.bytes - first.bytes,
            static_cast<std::int64_t>(last.blocks - first.blocks), by_steps_ ? step_of(last_part_begins) : 0};
  }

  const History& history_;
  bool by_steps_;
  std::size_t readings_;
  std::size_t parts_;
  std::vector<Trend> trends_;  ///< By group, and then the total.
};

}  // namespace

std::vector<Growth> find_growth(const History& history) {
  return GrowthSearch{history}.run();
}

}  // namespace forebay::cli
