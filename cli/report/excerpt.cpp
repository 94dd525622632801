#include "report/excerpt.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "output/format.hpp"
#include "output/words.hpp"
#include "report/holders.hpp"

namespace forebay::cli {
namespace {

// As many as page/theme.css has colours.
constexpr std::size_t max_series = 9;
constexpr std::size_t max_growing_series = 3;

/// The position at which a figure is first at its greatest.
struct Extreme {
  Position position{};
  std::uint64_t value{};

  void offer(Position at, std::uint64_t figure) {
    if (position == 0 || figure > value) *this = {at, figure};
  }
};

class Excerpter {
 public:
  Excerpter(const History& history, const Summary& summary, std::size_t max_blocks)
      : history_{history}, trace_{history.trace()}, summary_{summary}, max_blocks_{max_blocks} {}

  Excerpt run(const Tallies& tallies) && {
    choose_groups(tallies);
    choose_modules();
    choose_steps();
    choose_moments();
    choose_blocks();
    choose_segments();
    return std::move(excerpt_);
  }

 private:
  using Kind = Trace::Event::Kind;

  void remark(const std::string& sentence) {
    excerpt_.thinned += (excerpt_.thinned.empty() ? "" : " ") + sentence;
  }

  void choose_groups(const Tallies& tallies) {
    std::vector<std::uint64_t> weights;
    std::size_t used = 0;
    for (const GroupTally& group : tallies.groups) {
      // Halved, so that the sum cannot overflow; a group of empty blocks still counts.
      const bool occurs = group.allocations != 0 || group.own_peak_bytes != 0;
      weights.push_back(occurs ? group.peak_bytes / 2 + group.own_peak_bytes / 2 + 1 : 0);
      used += occurs ? 1 : 0;
    }
    for (std::size_t i = 0; i < std::min(summary_.growth.size(), max_growing_series); ++i) {
      if (summary_.growth[i].group) weights[*summary_.growth[i].group] = UINT64_MAX;
    }
    excerpt_.series = greatest_of(weights, max_series);
    if (history_.grouping() == Grouping::size) std::sort(excerpt_.series.rbegin(), excerpt_.series.rend());
    excerpt_.tallied = greatest_of(weights, max_series + max_blocks_ / 30);
    if (excerpt_.tallied.size() == used) return;
    remark(text_of("The table of totals has the {} largest of {}.", format_count(excerpt_.tallied.size()),
                   count_of(used, "label")));
  }

  /// Those whose own peaks are the highest.
  void choose_modules() {
    if (trace_.modules.size() == 1) return;
    std::vector<std::uint64_t> live(modules_.names().size());
    std::vector<std::uint64_t> most(live.size());
    for (const Trace::Event& event : trace_.events) {
      if (!History::changes_live_bytes(event)) continue;
      const Trace::Allocation& block = trace_.allocations[event.index];
      const std::uint32_t group = modules_.of(block.module);
      live[group] = event.kind == Kind::free ? live[group] - block.bytes : live[group] + block.bytes;
      most[group] = std::max(most[group], live[group]);
    }
    excerpt_.module_series = greatest_of(most, max_series);
  }

  void choose_steps() {
    const std::vector<Position>& steps = history_.steps();
    const std::size_t stride = steps.size() / (max_blocks_ / 50 + 1) + 1;
    for (std::size_t i = stride - 1; i < steps.size(); i += stride) excerpt_.steps.push_back(steps[i]);
    if (stride > 1) remark(text_of("One step in {} is marked.", format_count(stride)));
  }

  /// Of each stretch of events: the highest and the lowest moment, the most reserved, and the longest pause,
  /// which on an axis of time may be wider than all the rest.
  [[nodiscard]] std::vector<Position> extremes(std::size_t stretch) const {
    std::vector<Position> kept;
    std::array<Extreme, 4> best{};
    std::uint64_t live = 0;
    std::uint64_t peak_reserved = 0;
    for (Position position = 1; position <= history_.end(); ++position) {
      const Trace::Event& event = trace_.events[position - 1];
      if (History::changes_live_bytes(event)) {
        const std::uint64_t bytes = trace_.allocations[event.index].bytes;
        live = event.kind == Kind::free ? live - bytes : live + bytes;
      } else if (event.kind == Kind::reserved && trace_.amounts[event.index].total > peak_reserved) {
        peak_reserved = trace_.amounts[event.index].total;
        best[3].offer(position, peak_reserved);
      }
      if (position <= history_.start()) continue;
      best[0].offer(position, live);
      best[1].offer(position, ~live);
      if (summary_.nanoseconds && position < history_.end())
        best[2].offer(position, history_.time_at(position + 1) - event.time);
      if ((position - history_.start()) % stretch != 0 && position != history_.end()) continue;
      for (Extreme& extreme : best) kept.push_back(std::exchange(extreme, {}).position);
    }
    return kept;
  }

  void choose_moments() {
    std::vector<Position> positions;
    const bool whole = summary_.events <= 2 * max_blocks_;
    const std::size_t stretch = summary_.events / (max_blocks_ / 16 + 1) + 1;
    if (whole) {
      for (Position position = history_.start(); position < history_.end(); ++position)
        positions.push_back(position);
    } else {
      positions = extremes(stretch);
    }
    positions.insert(positions.end(), excerpt_.steps.begin(), excerpt_.steps.end());
    positions.insert(positions.end(), {history_.start(), history_.peak(), failure(), history_.end()});
    for (Position& position : positions) position = std::max(position, history_.start());
    std::sort(positions.begin(), positions.end());
    positions.erase(std::unique(positions.begin(), positions.end()), positions.end());

    std::uint64_t reserved = 0;
    Position seen = 0;
    for (const Position position : positions) {
      for (; seen < position; ++seen) {
        if (trace_.events[seen].kind == Kind::reserved)
          reserved = trace_.amounts[trace_.events[seen].index].total;
      }
      excerpt_.moments.push_back({position, reserved});
    }
    if (whole) return;
    remark(text_of(
        "To stay small, this page keeps {} of {} moments: the highest and the lowest of every {}, and so the "
        "true peak. Their figures are exact; a block's times are those of the next moment kept.",
        format_count(positions.size()), format_count(summary_.events + 1), count_of(stretch, "event")));
  }

  [[nodiscard]] Position failure() const {
    return summary_.failure ? summary_.failure->moment.position : history_.peak();
  }

  /// The blocks that are live at some moment kept.
  [[nodiscard]] std::vector<Excerpt::Block> visible_blocks() const {
    std::vector<Excerpt::Block> blocks;
    std::uint32_t start = 0;
    for (std::uint32_t block = 0; block < history_.lives().size(); ++block) {
      const History::Life& life = history_.lives()[block];
      while (excerpt_.moments[start].position < life.born) ++start;
      if (excerpt_.moments[start].position >= life.freed) continue;
      blocks.push_back({block, start, excerpt_.moment_at(life.freed), trace_.events[life.born - 1].stream});
    }
    return blocks;
  }

  // The reader looks at the peak and the failure first, so there even small blocks are worth listing.
  [[nodiscard]] std::pair<double, std::uint32_t> worth_of(const Excerpt::Block& block) const {
    const History::Life& life = history_.lives()[block.allocation];
    const double weight = life.covers(history_.peak()) || life.covers(failure()) ? 1 << 20 : 1;
    return {weight * static_cast<double>(trace_.allocations[block.allocation].bytes), block.allocation};
  }

  template <class BandOf>
  [[nodiscard]] Excerpt::Unlisted total_by_band(std::span<const Excerpt::Block> blocks, std::size_t bands,
                                                const BandOf& band_of) const {
    std::vector<std::vector<std::uint64_t>> changes(bands,
                                                    std::vector<std::uint64_t>(excerpt_.moments.size() + 1));
    for (const Excerpt::Block& block : blocks) {
      auto& band = changes[band_of(block.allocation)];
      band[block.start] += trace_.allocations[block.allocation].bytes;
      band[block.end] -= trace_.allocations[block.allocation].bytes;
    }
    Excerpt::Unlisted unlisted;
    for (const auto& band : changes) unlisted.emplace_back(band.begin(), band.end() - 1);
    return unlisted;
  }

  void choose_blocks() {
    std::vector<Excerpt::Block>& blocks = excerpt_.blocks;
    blocks = visible_blocks();
    if (blocks.size() <= max_blocks_) return;
    const auto cut = blocks.begin() + static_cast<std::ptrdiff_t>(max_blocks_);
    std::nth_element(blocks.begin(), cut, blocks.end(),
                     [&](const auto& a, const auto& b) { return worth_of(a) > worth_of(b); });

    const std::span<const Excerpt::Block> rest{cut, blocks.end()};
    const auto band_in = [](const std::vector<std::uint32_t>& series, std::uint32_t group) {
      return static_cast<std::size_t>(std::find(series.begin(), series.end(), group) - series.begin());
    };
    excerpt_.unlisted = total_by_band(rest, excerpt_.series.size() + 1, [&](std::uint32_t block) {
      return band_in(excerpt_.series, history_.lives()[block].group);
    });
    if (summary_.attribution) {
      excerpt_.unlisted_by_role = total_by_band(
          rest, role_count, [&](std::uint32_t block) { return index_of(trace_.allocations[block].role); });
    }
    if (!excerpt_.module_series.empty()) {
      excerpt_.unlisted_by_module =
          total_by_band(rest, excerpt_.module_series.size() + 1, [&](std::uint32_t block) {
            return band_in(excerpt_.module_series, modules_.of(trace_.allocations[block].module));
          });
    }
    remark(text_of(
        "It lists {} of {}: the largest, and first those of the peak. The rest count in every total, as "
        "\"blocks not listed\".",
        format_count(max_blocks_), count_of(history_.lives().size(), "block")));
    blocks.erase(cut, blocks.end());
    std::sort(blocks.begin(), blocks.end(),
              [](const auto& a, const auto& b) { return a.allocation < b.allocation; });
  }

  void choose_segments() {
    if (trace_.ranges.size() > max_blocks_ / 6) {
      return remark("The segments are too many to keep, so the address map shows the blocks alone.");
    }
    for (Position position = 1; position <= history_.end(); ++position) {
      const Kind kind = trace_.events[position - 1].kind;
      if (kind == Kind::segment || kind == Kind::release) excerpt_.segment_changes.push_back(position);
    }
  }

  const History& history_;
  const Trace& trace_;
  const Summary& summary_;
  const ModuleGroups modules_{trace_};
  std::size_t max_blocks_;
  Excerpt excerpt_;
};

}  // namespace

std::uint32_t Excerpt::moment_at(Position position) const {
  const auto earlier = [&](const Moment& moment) { return moment.position < position; };
  return static_cast<std::uint32_t>(std::partition_point(moments.begin(), moments.end(), earlier) -
                                    moments.begin());
}

Excerpt make_excerpt(const History& history, const Summary& summary, const Tallies& tallies,
                     std::size_t max_blocks) {
  return Excerpter{history, summary, max_blocks}.run(tallies);
}

}  // namespace forebay::cli
