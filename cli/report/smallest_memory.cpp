#include "report/smallest_memory.hpp"

#include <forebay/error.hpp>
#include <forebay/size.hpp>

#include <algorithm>
#include <cstdlib>

#include "failure.hpp"
#include "output/format.hpp"
#include "replay/fit.hpp"

namespace forebay::cli {
namespace {

/// No work is queued, so a free is complete at once on any stream. More streams would only cost threads,
/// unless each needs memory of its own.
Script script_for(const Trace& trace, FailedRequests failed) {
  Script script = make_script(trace, failed);
  if (recorded_facts(trace).ordered_by_allocation != 0) return script;
  for (Call& call : script.calls) call.stream = 0;
  script.streams = 1;
  return script;
}

/// A round figure with a margin, since threads and streams may interleave differently in the next run.
/// Placement depends on the limit, so a larger limit can fail where a smaller one worked.
std::optional<std::uint64_t> limit_to_advise(const Script& script, const Setting& setting,
                                             std::uint64_t smallest) {
  constexpr std::uint64_t page = 2 << 20;
  constexpr std::uint64_t margin_share = 32;
  constexpr std::uint64_t max_margins = 8;
  // A free that completes later can leave a block in another segment, and so pin two more of them. Those that
  // blocks share are an eighth of the limit, and 32 MiB at most.
  const std::uint64_t pinned =
      setting.device.abilities().virtual_memory ? 0 : std::min<std::uint64_t>(smallest / 4, 32 * page);
  const std::uint64_t margin = (std::max(smallest / margin_share, pinned) / page + 1) * page;
  for (std::uint64_t margins = 1; margins <= max_margins; ++margins) {
    const std::uint64_t limit = (smallest + page - 1) / page * page + margins * margin;
    if (runs_within(script, setting, limit)) return limit;
  }
  return std::nullopt;
}

/// Empty if a block of that size can be tried.
std::string obstacle_to(std::string_view what, std::uint64_t bytes, std::uint64_t largest_allocation) {
  if (bytes > SimulatedDevices::largest_peak)
    return text_of("{} is beyond the {} that is simulated.", what,
                   format_size(SimulatedDevices::largest_peak));
  if (bytes <= largest_allocation) return "";
  return text_of("{} is beyond the device's largest block, {}, so no limit serves it.", what,
                 format_size(largest_allocation));
}

void fit_recorded(const Trace& trace, const Summary& summary, const Setting& setting, Progress& progress,
                  Fit& fit) {
  const Script script = script_for(trace, FailedRequests::skip);
  if (script.calls.empty()) return;
  const PoolStats roomy = stats_after(script, setting);
  fit.smallest_limit_bytes = smallest_limit(script, setting, roomy, progress);
  fit.unlimited_reserved_bytes = roomy.peak_reserved_bytes;
  if (summary.doubts.limit.empty())
    fit.advised_limit_bytes = limit_to_advise(script, setting, *fit.smallest_limit_bytes);
  if (summary.asked_limit_bytes && !summary.failure)
    fit.runs_within_limit = runs_within(script, setting, *summary.asked_limit_bytes);
}

void fit_failed(const Trace& trace, const FailedRequest& last, const Setting& setting, Progress& progress,
                Fit& fit) {
  for (const Trace::Failure& failure : trace.failures) {
    fit.obstacle = obstacle_to("A failed request", failure.bytes, recorded_facts(trace).largest_allocation);
    if (!fit.obstacle.empty()) return;
  }
  const Script script = script_for(trace, FailedRequests::retry);
  fit.with_failed_requests_bytes = smallest_limit(script, setting, stats_after(script, setting), progress);
  if (last.cause == FailedRequest::Cause::fragmentation)
    fit.runs_within_limit = runs_within(script, setting, last.available_bytes);
}

}  // namespace

Fitter::Fitter() {
  unsetenv("FOREBAY_OPTIONS");  // NOLINT(concurrency-mt-unsafe): one thread
}

Fit Fitter::fit(const Trace& trace, const Summary& summary, Progress& progress) {
  Fit fit{.obstacle = summary.doubts.fit};
  if (fit.obstacle.empty()) fit.obstacle = obstacle_to("The peak", trace.peak_live_bytes, UINT64_MAX);
  if (!fit.obstacle.empty() || trace.peak_live_bytes + summary.private_bytes == 0) return fit;
  // The other findings are still of use after a failure here.
  try {
    const Setting setting{devices_.like(recorded_facts(trace)), recorded_options(recorded_facts(trace))};
    fit_recorded(trace, summary, setting, progress, fit);
    if (summary.failure && fit.smallest_limit_bytes)
      fit_failed(trace, *summary.failure, setting, progress, fit);
  } catch (const Exhausted& error) {
    fit.obstacle = text_of("The replay failed: {}", error.what());
  } catch (const Error& error) {
    fit.obstacle = text_of("The recorded pool cannot be simulated: {}.", error.what());
  }
  return fit;
}

}  // namespace forebay::cli
