#pragma once

#include <forebay/pool.hpp>

#include <cstdint>
#include <map>
#include <tuple>

#include "trace/trace.hpp"

namespace forebay::cli {

/// The facts of the chosen source that has the highest peak.
[[nodiscard]] const Trace::Facts& recorded_facts(const Trace& trace);

/// The recorded pool's options, but for its limit.
[[nodiscard]] PoolOptions recorded_options(const Trace::Facts& facts);

/// Simulated devices with the abilities of recorded ones, and room for far more than this machine has.
class SimulatedDevices {
 public:
  /// The simulation keeps about 150 bytes for each page of 2 MiB, and takes time to match.
  static constexpr std::uint64_t largest_peak = std::uint64_t{2} << 40;

  [[nodiscard]] Device like(const Trace::Facts& facts);

 private:
  // A device lasts as long as the process, so ranks share one.
  std::map<std::tuple<std::size_t, std::size_t, bool, bool>, Device> devices_;
};

}  // namespace forebay::cli
