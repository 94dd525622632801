#pragma once

#include <functional>
#include <vector>

#include "bench/measures.hpp"

namespace forebay::cli {

struct Target {
  BenchRow row;
  std::function<Figure(const Bench&)> measure;
};

/// The speed and memory that Forebay holds itself to, in the order in which they are run.
[[nodiscard]] std::vector<Target> all_targets();

}  // namespace forebay::cli
