#include "replay/timing.hpp"

#include <algorithm>
#include <utility>

namespace forebay::cli {

std::vector<Samples> interleave(const std::vector<Round>& contenders, double seconds, Progress& progress) {
  constexpr std::size_t min_rounds = 3;
  std::vector<Samples> samples(contenders.size());
  double elapsed = 0;
  for (std::size_t round = 0; round < min_rounds || elapsed < seconds; ++round) {
    // The order is fixed so that nobody runs twice in a row and finds the CPU's caches still its own.
    elapsed += 1e-9 * nanoseconds_of([&] {
                 for (std::size_t i = 0; i < contenders.size(); ++i) samples[i].push_back(contenders[i]());
               });
    progress.update(elapsed / seconds);
  }
  return samples;
}

double median(Samples samples) {
  std::sort(samples.begin(), samples.end());
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

double median_ratio(const Samples& over, const Samples& under) {
  Samples ratios;
  for (std::size_t i = 0; i < over.size(); ++i) ratios.push_back(over[i] / under[i]);
  return median(std::move(ratios));
}

std::optional<double> ratio_of(std::size_t over, std::size_t under) {
  if (under == 0) return std::nullopt;
  return static_cast<double>(over) / static_cast<double>(under);
}

}  // namespace forebay::cli
