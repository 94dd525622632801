#include "report/summary.hpp"

#include <algorithm>

#include "output/words.hpp"
#include "report/failed_request.hpp"
#include "report/growth.hpp"
#include "report/holders.hpp"
#include "report/private_pools.hpp"
#include "report/savings.hpp"

namespace forebay::cli {
namespace {

void name_sources(const Trace& trace, Summary& summary) {
  summary.sources = trace.chosen_sources();
  for (const Trace::Source& source : trace.sources) {
    if (!source.chosen) continue;
    const bool ours = source.allocator == "device" || is_beside_device_memory(source.allocator);
    summary.allocator = ours ? "Forebay" : showable(source.allocator);
    summary.source = source.device.empty() ? "" : showable(source.name);
  }
  const std::size_t count = summary.sources.size();
  if (count < 2) return;
  summary.source = count > 4 ? count_of(count, "allocator") : showable(listed(summary.sources));
  if (summary.allocator != "Forebay" && summary.allocator != "PyTorch") summary.allocator.clear();
}

template <class Belongs>
PeakPart part_of_peak(const History& history, const Belongs& belongs) {
  const Moment part = holdings(history, history.peak(), belongs);
  return {part.live_bytes, part.holders.empty() ? Holder{} : part.holders.front()};
}

// A recent block that is still live when the recording ends could be temporary or lasting, so it counts as
// neither.
void split_peak(const History& history, Summary& summary) {
  const std::size_t brief = summary.steps < 2 ? summary.events * 9 / 10 : summary.events / summary.steps;
  const auto lasts = [&](const History::Life& life) {
    return life.born <= history.start() || std::min(life.freed, history.end()) - life.born > brief;
  };
  summary.lasting = part_of_peak(history, lasts);
  summary.temporary = part_of_peak(
      history, [&](const History::Life& life) { return life.freed != History::never && !lasts(life); });
}

void count_unseen(const Trace& trace, Summary& summary) {
  std::uint64_t seen = std::max(trace.peak_reserved_bytes.value_or(0), trace.peak_live_bytes);
  std::uint64_t resident = 0;
  bool on_host = false;
  for (const Trace::Source& source : trace.sources) {
    resident = std::max(resident, source.facts.resident);
    on_host = on_host || (source.chosen && source.device == "host");
    const bool on_card = source.accelerator && source.device.starts_with("cuda:");
    if (!source.chosen && !on_card) seen += std::min(source.peak_live_bytes, UINT64_MAX - seen);
  }
  if (!on_host || resident == 0) return;
  summary.resident_bytes = resident;
  summary.unseen_bytes = resident - std::min(resident, seen);
}

void find_fullest_other_pool(const Trace& trace, Summary& summary) {
  for (const Trace::Source& source : trace.sources) {
    const bool pooled =
        source.allocator == "device" || source.allocator == "pinned" || source.allocator == "PyTorch";
    if (source.chosen || !pooled || source.peak_live_bytes <= summary.other_pool_bytes) continue;
    summary.fullest_other_pool = source.name;
    summary.other_pool_bytes = source.peak_live_bytes;
  }
}

}  // namespace

Summary summarise(const History& history, std::optional<std::uint64_t> limit_bytes) {
  const Trace& trace = history.trace();
  Summary summary;
  summary.file = trace.path;
  summary.name = trace.name;
  summary.format = trace.format;
  name_sources(trace, summary);
  summary.grouping = history.grouping();
  summary.has_history = history.has_changes();
  summary.allocations = trace.recorded_allocations();
  summary.events = history.end() - history.start();
  summary.steps = history.steps().size();
  summary.held_blocks = trace.held_blocks;
  summary.held_bytes = trace.held_bytes;
  summary.peak_reserved_bytes = trace.peak_reserved_bytes;
  summary.limit_bytes = limit_bytes ? limit_bytes : trace.limit_bytes;
  for (const std::string& notice : trace.notices) summary.notices.push_back(showable(notice, 1000));
  for (const std::string& warning : trace.warnings) summary.warnings.push_back(showable(warning, 1000));

  const Moment end = holdings(history, history.end());
  summary.nanoseconds = end.nanoseconds;
  summary.end_live_bytes = end.live_bytes;
  summary.peak = holdings(history, history.peak());
  split_peak(history, summary);
  summary.failure = last_failed_request(history, limit_bytes);
  if (has_roles(trace)) {
    summary.attribution = attribute(history, summary.fullest().position);
    const auto failure = summary.failure ? std::optional{summary.fullest().position} : std::nullopt;
    summary.attribution->savings = find_savings(history, *summary.attribution, failure);
  } else if (trace.modules.size() > 1) {
    summary.regions = attribute(history, summary.fullest().position).modules;
  }
  summary.asked_limit_bytes = limit_bytes;
  summary.private_bytes = PrivatePools{history}.peak_bytes();
  count_unseen(trace, summary);
  find_fullest_other_pool(trace, summary);
  summary.doubts = doubts_about(history);
  summary.elastic = summarise_elastic(trace);
  if (!summary.elastic.sleeps.empty()) summary.doubts.limit = sleep_is_not_replayed;
  if (summary.doubts.growth.empty() || summary.doubts.repeats) summary.growth = find_growth(history);
  return summary;
}

}  // namespace forebay::cli
