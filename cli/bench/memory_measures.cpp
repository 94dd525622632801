#include <forebay/size.hpp>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "bench/measures.hpp"
#include "install_paths.hpp"
#include "output/format.hpp"
#include "output/words.hpp"
#include "replay/fit.hpp"

namespace forebay::cli {
namespace {

Figure over_live(std::size_t bytes, const Trace& trace) {
  return {.value = ratio_of(bytes, trace.peak_live_bytes),
          .note = text_of("{} for {}", format_size(bytes), format_size(trace.peak_live_bytes))};
}

Figure reserved_on(const Trace& trace, const Setting& setting) {
  return over_live(stats_after(make_script(trace), setting).peak_reserved_bytes, trace);
}

Figure metadata_over_budget(const Pool& pool) {
  const PoolStats stats = pool.stats();
  const std::size_t budget = 16 * stats.in_use_blocks + stats.reserved_bytes / 100;
  return {.value = ratio_of(stats.metadata_bytes, budget),
          .note = text_of("{} of {}", format_size(stats.metadata_bytes), format_size(budget))};
}

std::span<const Call> calls_up_to_peak(const Script& script, std::size_t peak_live_bytes) {
  std::size_t count = 0;
  for (std::size_t live = 0; live < peak_live_bytes; ++count) {
    const Call& call = script.calls[count];
    live = call.frees ? live - call.bytes : live + call.bytes;
  }
  return std::span{script.calls}.first(count);
}

/// For a bound, the worst trace counts and not the mean.
Figure worst_of(Figure figure) {
  figure.value.reset();  // The mean of zero and infinity is not a number.
  for (const Figure& part : figure.parts) figure.value = std::max(figure.value, part.value);
  return figure;
}

/// A figure that has no value yet. If the trace does not fit, its value is one that fails any target.
Figure driver_figure(const Trace& trace, const Setting& setting, bool near_limit) {
  const Script script = make_script(trace);
  const std::optional<DriverCost> cost = near_limit
                                             ? driver_cost_near_limit(script, setting, trace.peak_live_bytes)
                                             : driver_cost(script, setting);
  if (!cost) return {.value = INFINITY, .note = "no room"};
  return {.cost = cost,
          .note = text_of("{} cold, {}; {:.1f} a warm step, at most {}", format_count(cost->cold_calls),
                          count_of(cost->handles, "handle"), cost->mean_warm_calls(),
                          format_count(cost->max_warm_calls()))};
}

}  // namespace

Figure reserved_on_traces(const Bench& bench) {
  return over_traces(bench, TraceSet::all, reserved_on);
}

Figure reserved_on_shape(const Bench& bench, const char* name) {
  return reserved_on(read_trace(shape_trace(name)), bench.setting(StreamKind::default_first));
}

Figure reserved_on_spread_traces(const Bench& bench, StreamKind kind, std::size_t streams) {
  return over_traces(bench, [&](const Trace& trace) {
    return reserved_on(spread_over_streams(trace, streams), bench.setting(kind));
  });
}

Figure fitted_on_traces(const Bench& bench, TraceSet set) {
  return over_traces(bench, set, [&](const Trace& trace, const Setting& setting) {
    const Script script = make_script(trace);
    return over_live(smallest_limit(script, setting, stats_after(script, setting), bench.progress), trace);
  });
}

Figure handles_on_large_traces(const Bench& bench) {
  constexpr std::size_t expandable_page = 20 * mib;
  return worst_of(over_traces(bench, TraceSet::large, [](const Trace& trace, const Setting& setting) {
    Figure figure = driver_figure(trace, setting, false);
    if (figure.cost) figure.value = ratio_of(figure.cost->handles * expandable_page, trace.peak_live_bytes);
    return figure;
  }));
}

Figure warm_calls_on_traces(const Bench& bench, bool near_limit) {
  return worst_of(over_traces(bench, TraceSet::all, [&](const Trace& trace, const Setting& setting) {
    Figure figure = driver_figure(trace, setting, near_limit);
    if (const auto& cost = figure.cost)
      figure.value =
          cost->mean_warm_calls() / static_cast<double>(std::max<std::uint64_t>(cost->cold_calls, 1));
    return figure;
  }));
}

Figure metadata_of(const Bench& bench, const Population& population) {
  const Pool pool{bench.device, bench.options};
  Random random;
  for (std::size_t i = 0; i < population.blocks; ++i)
    std::ignore = pool.allocate(population.sizes.draw(random));
  return metadata_over_budget(pool);
}

Figure metadata_on_traces(const Bench& bench) {
  return worst_of(over_traces(bench, [&](const Trace& trace) {
    const Script script = make_script(trace);
    const Rig rig{bench.setting(StreamKind::default_first), script.streams};
    std::vector<void*> slots(script.slots);
    play_with_uses(calls_up_to_peak(script, trace.peak_live_bytes), slots.data(), rig.allocator());
    return metadata_over_budget(rig.pool());
  }));
}

}  // namespace forebay::cli
