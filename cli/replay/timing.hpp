#pragma once

#include <chrono>
#include <cmath>
#include <functional>
#include <optional>
#include <vector>

#include "output/progress.hpp"

namespace forebay::cli {

template <class Work>
[[nodiscard]] double nanoseconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
}

/// Runs one round of a contender, and returns its time for each operation.
using Round = std::function<double()>;
/// One contender's time in each round.
using Samples = std::vector<double>;

/// Runs the contenders in turn, round after round, for about `seconds` and at least three rounds. Taking
/// turns puts them all under the same noise.
[[nodiscard]] std::vector<Samples> interleave(const std::vector<Round>& contenders, double seconds,
                                              Progress& progress);

[[nodiscard]] double median(Samples samples);
/// The median of the two contenders' ratios, round by round.
[[nodiscard]] double median_ratio(const Samples& over, const Samples& under);
/// Nothing if `under` is 0.
[[nodiscard]] std::optional<double> ratio_of(std::size_t over, std::size_t under);

/// The mean of a figure of each item; nothing if an item lacks it.
template <class Item, class Pick>
[[nodiscard]] std::optional<double> geometric_mean(const std::vector<Item>& items, const Pick& pick) {
  double logarithms = 0;
  for (const Item& item : items) {
    const std::optional<double> value = pick(item);
    if (!value) return std::nullopt;
    logarithms += std::log(*value);
  }
  return std::exp(logarithms / static_cast<double>(items.size()));
}

}  // namespace forebay::cli
