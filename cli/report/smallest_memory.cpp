#include "report/smallest_memory.hpp"

#include <forebay/sim.hpp>
#include <forebay/size.hpp>

#include <algorithm>
#include <cstdlib>

#include "failure.hpp"
#include "output/format.hpp"
#include "replay/fit.hpp"

namespace forebay::cli {
namespace {

// The simulation keeps about 150 bytes for each page of 2 MiB, and takes time to match.
constexpr std::uint64_t largest_simulation = std::uint64_t{2} << 40;

Device roomy_device() {
  unsetenv("FOREBAY_OPTIONS");  // NOLINT(concurrency-mt-unsafe): one thread
  return sim::add_device({.memory = 4 * largest_simulation});
}

/// No work is queued, so a free is complete at once on any stream, and further streams would only cost
/// threads.
Script on_one_stream(Script script) {
  for (Call& call : script.calls) call.stream = 0;
  script.streams = 1;
  return script;
}

struct Needs {
  std::uint64_t smallest_limit{};
  std::uint64_t unlimited{};
};

Needs needs_of(const Script& script, const Device& device, Progress& progress) {
  const Setting setting{device};
  const PoolStats roomy = stats_after(script, setting);
  return {smallest_limit(script, setting, roomy, progress), roomy.peak_reserved_bytes};
}

}  // namespace

Fitter::Fitter() : device_{roomy_device()} {}

Fit Fitter::fit(const Trace& trace, Progress& progress) const {
  const std::string beyond = text_of("is beyond the {} that is simulated.", format_size(largest_simulation));
  if (trace.peak_live_bytes > largest_simulation) return {.obstacle = "The peak " + beyond};
  Fit fit;
  try {
    if (trace.peak_live_bytes != 0) {
      const Needs needs = needs_of(on_one_stream(make_script(trace)), device_, progress);
      fit = {needs.smallest_limit, needs.unlimited};
    }
    if (trace.failures.empty() || !fit.smallest_limit_bytes) return fit;
    const auto too_large = [](const Trace::Failure& failure) { return failure.bytes > largest_simulation; };
    if (std::any_of(trace.failures.begin(), trace.failures.end(), too_large)) {
      fit.obstacle = "A failed request " + beyond;
      return fit;
    }
    const Script retried = on_one_stream(make_script(trace, FailedRequests::retry));
    fit.with_failed_requests_bytes = needs_of(retried, device_, progress).smallest_limit;
  } catch (const Exhausted&) {
    // The other findings are still of use.
    fit.obstacle =
        "This system refused the addresses for the simulation; raise ulimit -v or vm.max_map_count.";
  }
  return fit;
}

}  // namespace forebay::cli
