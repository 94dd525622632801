#include <forebay/size.hpp>

#include <algorithm>
#include <tuple>

#include "bench/measures.hpp"
#include "output/format.hpp"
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

}  // namespace

Figure reserved_on_traces(const Bench& bench) {
  return over_traces(bench, [&](const Trace& trace) {
    return reserved_on(trace, bench.setting(StreamKind::default_first));
  });
}

Figure reserved_on_spread_traces(const Bench& bench, StreamKind kind, std::size_t streams) {
  return over_traces(bench, [&](const Trace& trace) {
    return reserved_on(spread_over_streams(trace, streams), bench.setting(kind));
  });
}

Figure fitted_on_traces(const Bench& bench) {
  const Setting setting = bench.setting(StreamKind::default_first);
  return over_traces(bench, [&](const Trace& trace) {
    const Script script = make_script(trace);
    return over_live(smallest_limit(script, setting, stats_after(script, setting), bench.progress), trace);
  });
}

Figure metadata_of(const Bench& bench, const Population& population) {
  const Pool pool{bench.device, bench.options};
  Random random;
  for (std::size_t i = 0; i < population.blocks; ++i)
    std::ignore = pool.allocate(population.sizes.draw(random));
  return metadata_over_budget(pool);
}

Figure metadata_on_traces(const Bench& bench) {
  Figure figure = over_traces(bench, [&](const Trace& trace) {
    const Script script = make_script(trace);
    const Rig rig{bench.setting(StreamKind::default_first), script.streams};
    std::vector<void*> slots(script.slots);
    play_with_uses(calls_up_to_peak(script, trace.peak_live_bytes), slots.data(), rig.allocator());
    return metadata_over_budget(rig.pool());
  });
  // The budget is a bound, so the worst trace counts, not the mean.
  for (const Figure& part : figure.parts) figure.value = std::max(figure.value, part.value);
  return figure;
}

}  // namespace forebay::cli
