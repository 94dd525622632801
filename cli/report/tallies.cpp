#include "report/tallies.hpp"

#include <algorithm>

#include "output/words.hpp"

namespace forebay::cli {
namespace {

// Lifetimes go by powers of ten. The last two classes are blocks whose birth or free the trace lacks.
constexpr std::size_t decades = 9;
constexpr std::size_t freed_from_before = decades;
constexpr std::size_t not_freed = decades + 1;
constexpr std::size_t lifetime_classes = decades + 2;

class Lifetimes {
 public:
  explicit Lifetimes(const History& history)
      : history_{history}, timed_{history.trace().clock == Trace::Clock::nanoseconds} {}

  [[nodiscard]] std::size_t class_of(const History::Life& life) const {
    if (life.freed == History::never) return not_freed;
    if (life.born <= history_.start()) return freed_from_before;
    const std::uint64_t length =
        timed_ ? history_.time_at(life.freed) - history_.time_at(life.born) : life.freed - life.born;
    std::size_t decade = 0;
    for (std::uint64_t bound = bound_of(0); decade + 1 < decades && length >= bound; bound *= 10) ++decade;
    return decade;
  }

  [[nodiscard]] std::string name_of(std::size_t lifetime) const {
    if (lifetime >= decades) return lifetime == not_freed ? "not freed" : "from before";
    const bool longest = lifetime + 1 == decades;
    const std::uint64_t bound = bound_of(longest ? lifetime - 1 : lifetime);
    return (longest ? "≥ " : "< ") + (timed_ ? format_duration(bound) : count_of(bound, "event"));
  }

 private:
  [[nodiscard]] std::uint64_t bound_of(std::size_t decade) const {
    if (decade != 0) return 10 * bound_of(decade - 1);
    return timed_ ? 10'000 : 10;
  }

  const History& history_;
  bool timed_;
};

std::vector<GroupTally> tally_groups(const History& history, const Summary& summary) {
  std::vector<GroupTally> groups(history.groups());
  history.for_each_change([&](Position position, std::uint32_t group, std::uint64_t bytes, bool frees) {
    GroupTally& total = groups[group];
    total.end_bytes = frees ? total.end_bytes - bytes : total.end_bytes + bytes;
    if (position <= history.peak()) total.peak_bytes = total.end_bytes;
    total.own_peak_bytes = std::max(total.own_peak_bytes, total.end_bytes);
    total.largest_bytes = std::max(total.largest_bytes, bytes);
    if (frees || position <= history.start()) return;
    ++total.allocations;
    total.allocated_bytes += static_cast<double>(bytes);
  });
  for (const Growth& growth : summary.growth) {
    if (growth.group)
      groups[*growth.group].growth_bytes = growth.steps == 0 ? growth.bytes : growth.bytes_per_step();
  }
  return groups;
}

}  // namespace

Tallies tally(const History& history, const Summary& summary) {
  const Lifetimes lifetimes{history};
  std::vector<SizeRow> rows(
      size_classes + 1,
      {{}, std::vector<std::uint64_t>(lifetime_classes), std::vector<double>(lifetime_classes)});
  for (std::size_t block = 0; block < history.lives().size(); ++block) {
    const History::Life& life = history.lives()[block];
    const std::uint64_t bytes = history.trace().allocations[block].bytes;
    const std::size_t lifetime = lifetimes.class_of(life);
    SizeRow& row = rows[history.is_aggregate(life.group) ? size_classes : size_class_of(bytes)];
    ++row.blocks[lifetime];
    row.bytes[lifetime] += static_cast<double>(bytes);
    if (life.covers(history.peak())) row.peak_bytes += bytes;
  }

  Tallies tallies{tally_groups(history, summary), {}, {}};
  std::vector<std::size_t> used;
  for (std::size_t lifetime = 0; lifetime < lifetime_classes; ++lifetime) {
    if (std::none_of(rows.begin(), rows.end(), [&](const SizeRow& row) { return row.blocks[lifetime] != 0; }))
      continue;
    used.push_back(lifetime);
    tallies.lifetimes.push_back(lifetimes.name_of(lifetime));
  }
  for (std::size_t size = rows.size(); size-- != 0;) {
    if (*std::max_element(rows[size].blocks.begin(), rows[size].blocks.end()) == 0) continue;
    SizeRow& row = tallies.sizes.emplace_back(
        SizeRow{size == size_classes ? "unknown" : size_class_name(size), {}, {}, rows[size].peak_bytes});
    for (const std::size_t lifetime : used) {
      row.blocks.push_back(rows[size].blocks[lifetime]);
      row.bytes.push_back(rows[size].bytes[lifetime]);
    }
  }
  return tallies;
}

}  // namespace forebay::cli
