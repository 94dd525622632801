#pragma once

#include "output/progress.hpp"
#include "replay/simulated_devices.hpp"
#include "report/summary.hpp"

namespace forebay::cli {

/// Runs traces through pools with the recorded options, on simulated devices with the recorded abilities.
/// Nothing is written to the blocks, so a trace may be far larger than this machine's memory.
class Fitter {
 public:
  /// Clears `FOREBAY_OPTIONS`, so that a report does not depend on the shell that it was made in. So it must
  /// come before any other use of the library's devices.
  Fitter();

  [[nodiscard]] Fit fit(const Trace& trace, const Summary& summary, Progress& progress);

 private:
  SimulatedDevices devices_;
};

}  // namespace forebay::cli
