#include "report/holders.hpp"

#include <algorithm>
#include <unordered_map>

namespace forebay::cli {
namespace {

constexpr std::size_t holders_to_name = 10;
constexpr std::size_t sizes_to_name = 3;

using BlocksBySize = std::unordered_map<std::uint64_t, std::uint64_t>;

Holder holder_of(GroupName name, std::uint64_t total, const BlocksBySize& blocks_by_size) {
  Holder holder{std::move(name), total};
  std::vector<SizeTotal> sizes;
  for (const auto& [bytes, blocks] : blocks_by_size) {
    holder.blocks += blocks;
    sizes.push_back({bytes, blocks});
  }
  const auto weight = [](SizeTotal size) {
    return std::pair{size.each_bytes * size.blocks, size.each_bytes};
  };
  holder.sizes.resize(std::min(sizes.size(), sizes_to_name));
  std::partial_sort_copy(sizes.begin(), sizes.end(), holder.sizes.begin(), holder.sizes.end(),
                         [&](SizeTotal a, SizeTotal b) { return weight(a) > weight(b); });
  return holder;
}

Moment empty_moment(const History& history, Position position) {
  Moment moment{.position = position, .event = position - history.start()};
  if (!history.has_changes()) return moment;
  if (history.trace().clock == Trace::Clock::nanoseconds) moment.nanoseconds = history.time_at(position);
  const std::vector<Position>& steps = history.steps();
  if (steps.size() < 2) return moment;
  const auto step = std::lower_bound(steps.begin(), steps.end(), position);
  moment.step = step - steps.begin() + 1;
  if (step != steps.end())
    moment.step_label = history.trace().labels[history.trace().events[*step - 1].index];
  return moment;
}

}  // namespace

std::vector<std::uint32_t> greatest_of(const std::vector<std::uint64_t>& values, std::size_t count) {
  std::vector<std::uint32_t> indexes;
  for (std::uint32_t index = 0; index < values.size(); ++index) {
    if (values[index] != 0) indexes.push_back(index);
  }
  const auto before = [&](std::uint32_t a, std::uint32_t b) {
    return values[a] != values[b] ? values[a] > values[b] : a < b;
  };
  if (indexes.size() > count) {
    std::nth_element(indexes.begin(), indexes.begin() + static_cast<std::ptrdiff_t>(count), indexes.end(),
                     before);
    indexes.resize(count);
  }
  std::sort(indexes.begin(), indexes.end(), before);
  return indexes;
}

Moment holdings(const History& history, Position position,
                const std::function<bool(const History::Life&)>& belongs) {
  const auto for_each_block = [&](const auto& visit) {
    const std::vector<History::Life>& lives = history.lives();
    for (std::size_t block = 0; block < lives.size() && lives[block].born <= position; ++block) {
      if (!lives[block].covers(position) || (belongs && !belongs(lives[block]))) continue;
      visit(lives[block].group, history.trace().allocations[block].bytes);
    }
  };

  Moment moment = empty_moment(history, position);
  std::vector<std::uint64_t> group_bytes(history.groups());
  for_each_block([&](std::uint32_t group, std::uint64_t bytes) {
    group_bytes[group] += bytes;
    moment.live_bytes += bytes;
    ++moment.live_blocks;
  });

  const std::vector<std::uint32_t> largest = greatest_of(group_bytes, holders_to_name);
  std::vector<BlocksBySize> sizes(largest.size());
  for_each_block([&](std::uint32_t group, std::uint64_t bytes) {
    const auto found = std::find(largest.begin(), largest.end(), group);
    if (found != largest.end() && !history.is_aggregate(group)) ++sizes[found - largest.begin()][bytes];
  });
  for (std::size_t i = 0; i < largest.size(); ++i) {
    moment.holders.push_back(holder_of({history.name_of(largest[i]), history.is_label(largest[i])},
                                       group_bytes[largest[i]], sizes[i]));
  }
  return moment;
}

}  // namespace forebay::cli
