#include "replay/replay.hpp"

#include <forebay/size.hpp>

#include <algorithm>
#include <memory>

#include "failure.hpp"
#include "output/format.hpp"
#include "output/words.hpp"
#include "replay/fit.hpp"
#include "replay/peer.hpp"
#include "replay/peer_process.hpp"
#include "replay/simulated_devices.hpp"
#include "replay/timing.hpp"
#include "replay/verify.hpp"
#include "trace/trace_files.hpp"

namespace forebay::cli {
namespace {

// Long enough for a steady median, and in proportion to the trace so that a tiny one answers at once.
double timing_seconds(const Script& script, std::size_t contenders) {
  return std::min(0.25, 1e-5 * static_cast<double>(script.allocations())) * static_cast<double>(contenders);
}

/// One peer's part in a comparison. Once it is missing or has failed it sits the remaining rounds out.
class PeerContender {
 public:
  PeerContender(std::string_view name, const std::string& folder, const Script& script, std::size_t alignment)
      : result_{std::string{name}} {
    attempt([&] {
      process_ = std::make_unique<PeerProcess>(name, folder);
      result_.peak_reserved_bytes = process_->first_run(script, alignment);
    });
  }

  double run() {
    double time = 0;
    if (process_) attempt([&] { time = process_->run(); });
    return time;
  }

  [[nodiscard]] PeerResult result(const Samples& own, const Samples& pool,
                                  std::size_t peak_live_bytes) const {
    PeerResult result = result_;
    if (process_) {
      result.score = {median(own), median_ratio(own, pool),
                      ratio_of(result.peak_reserved_bytes, peak_live_bytes)};
    }
    return result;
  }

 private:
  template <class Step>
  void attempt(const Step& step) {
    try {
      step();
    } catch (const PeerMissing& error) {
      withdraw("missing", error.what());
    } catch (const WorkFailed& error) {
      withdraw("failed", error.what());
    }
  }

  void withdraw(const char* status, const char* reason) {
    result_.status = status;
    result_.reason = reason;
    process_.reset();
  }

  PeerResult result_;
  std::unique_ptr<PeerProcess> process_;
};

TraceResult describe_trace(const Trace& trace) {
  TraceResult result{trace.path, trace.name, trace.recorded_allocations(), trace.streams,
                     trace.peak_live_bytes};
  result.format = trace.format;
  result.sources = trace.chosen_sources();
  result.held_blocks = trace.held_blocks;
  result.held_bytes = trace.held_bytes;
  result.notices = trace.notices;
  result.warnings = trace.warnings;
  return result;
}

class Replayer {
 public:
  Replayer(const ReplayRequest& request, const Setting& setting, Progress& progress)
      : request_{request}, setting_{setting}, progress_{progress} {}

  TraceResult replay(const Trace& trace) {
    const Script script = make_script(trace);
    TraceResult result = describe_trace(trace);
    result.failed = retry_failures(trace);
    if (script.calls.empty()) return without_blocks(std::move(result));
    if (request_.verify) {
      progress_.begin_stage(text_of("verifying {}", result.name));
      verify(script, setting_, progress_);
    }
    progress_.begin_stage(text_of("timing {}", result.name));
    const PoolStats stats = measure(script, result);
    result.cost = driver_cost(script, setting_);
    result.cost_near_limit = driver_cost_near_limit(script, setting_, trace.peak_live_bytes);
    if (request_.fit) {
      progress_.begin_stage(text_of("fitting {}", result.name));
      result.smallest_limit_bytes = smallest_limit(script, setting_, stats, progress_);
      result.score.smallest_limit_over_live = ratio_of(*result.smallest_limit_bytes, trace.peak_live_bytes);
    }
    return result;
  }

 private:
  /// The program's first request failed, so there is nothing to time.
  [[nodiscard]] TraceResult without_blocks(TraceResult result) const {
    if (request_.fit) result.smallest_limit_bytes = 0;
    if (!request_.compare) return result;
    for (const std::string_view name : peer_names) {
      result.peers.push_back({std::string{name}, "failed", "the trace has no allocation to time"});
    }
    return result;
  }

  /// A run of its own, since a request that failed once may well fail again, and the rest is still of use.
  RetryResult retry_failures(const Trace& trace) {
    if (trace.failures.empty()) return {};
    RetryResult result{trace.failures.size()};
    const Script script = make_script(trace, FailedRequests::retry);
    try {
      const PoolStats stats = stats_after(script, setting_);
      result.served = true;
      if (request_.fit) result.smallest_limit_bytes = smallest_limit(script, setting_, stats, progress_);
      return result;
    } catch (const Exhausted&) {
      return result;
    }
  }

  /// Memory is that of the first run, as the program would see it; time is that of the warm runs after it.
  PoolStats measure(const Script& script, TraceResult& result) {
    const Rig rig{setting_, script.streams};
    result.first_run_ns_per_allocation = rig.run(script);
    const PoolStats stats = rig.pool().stats();
    result.peak_reserved_bytes = stats.peak_reserved_bytes;
    result.driver_calls = stats.driver_calls;
    result.handles_created = rig.pool().page_stats().handles_created;

    std::vector<PeerContender> peers = enter_peers(script);
    bool needs_fresh_pools = false;
    std::vector<Round> rounds{[&] { return run_again(rig, script, needs_fresh_pools); }};
    for (PeerContender& peer : peers) rounds.emplace_back([&peer] { return peer.run(); });
    const auto samples = interleave(rounds, timing_seconds(script, rounds.size()), progress_);

    result.score = {median(samples[0]), 1, ratio_of(result.peak_reserved_bytes, result.peak_live_bytes)};
    for (std::size_t i = 0; i < peers.size(); ++i) {
      result.peers.push_back(peers[i].result(samples[i + 1], samples[0], result.peak_live_bytes));
    }
    return stats;
  }

  // Under a tight limit, a used pool may place blocks worse than a fresh one. The trace did run once, so that
  // must not fail the command.
  double run_again(const Rig& rig, const Script& script, bool& needs_fresh_pools) const {
    try {
      if (!needs_fresh_pools) return rig.run(script);
    } catch (const Exhausted&) {
      needs_fresh_pools = true;
    }
    return Rig{setting_, script.streams}.run(script);
  }

  [[nodiscard]] std::vector<PeerContender> enter_peers(const Script& script) const {
    std::vector<PeerContender> peers;
    if (!request_.compare) return peers;
    for (const std::string_view name : peer_names) {
      peers.emplace_back(name, request_.peer_folder, script, setting_.device.abilities().alignment);
    }
    return peers;
  }

  const ReplayRequest& request_;
  Setting setting_;
  Progress& progress_;
};

/// The default device is only a guess at what the user means, so a fit moves to one that has room.
Setting setting_for(Trace& trace, const ReplayRequest& request, Setting setting,
                    SimulatedDevices& lookalikes) {
  if (!request.device.empty()) return setting;
  const Trace::Facts& recorded = recorded_facts(trace);
  const std::string name = setting.device.name();
  const std::size_t room = setting.device.memory_info().total_bytes;
  // A fit needs room for the gaps too.
  const bool may_move = request.fit && !request.verify && !request.compare;
  if (trace.peak_live_bytes <= (may_move ? room - room / 8 : room)) {
    if (request.fit && recorded.virtual_memory == 0 && setting.device.abilities().virtual_memory) {
      trace.notices.push_back(
          text_of("The recorded device has no virtual memory and may need more than {} does. forebay report "
                  "fits for it.",
                  name));
    }
    return setting;
  }
  const std::string excess =
      text_of("The peak is {}, and {} has {}", format_size(trace.peak_live_bytes), name, format_size(room));
  if (!may_move || trace.peak_live_bytes > SimulatedDevices::largest_peak) {
    throw Exhausted{
        text_of("out of memory. {}. Name a larger one with --device; --fit alone simulates up to {}", excess,
                format_size(SimulatedDevices::largest_peak))};
  }
  trace.notices.push_back(excess + ", so the trace runs on a simulated device.");
  setting.device = lookalikes.like(recorded);
  return setting;
}

template <class Pick>
Score mean_score(const std::vector<TraceResult>& traces, const Pick& pick) {
  Score mean;
  for (const auto figure : {&Score::ns_per_allocation, &Score::time_over_forebay, &Score::reserved_over_live,
                            &Score::smallest_limit_over_live}) {
    mean.*figure = geometric_mean(traces, [&](const TraceResult& trace) { return pick(trace).*figure; });
  }
  return mean;
}

}  // namespace

ReplayReport replay(const ReplayRequest& request) {
  const Setting setting{request.device.empty() ? Device{} : Device{request.device},
                        PoolOptions::parse(request.options),
                        request.native_streams ? StreamKind::native : StreamKind::default_first};
  // All are read first, so that a bad file is refused before any long work.
  TraceFiles files{request.files, request.reading};
  std::vector<Trace> traces = files.read_all();

  ReplayReport report{setting.device.name(), request.verify};
  report.idle_files = files.idle();
  Progress progress{traces.size() * (1 + (request.verify ? 1 : 0) + (request.fit ? 1 : 0))};
  SimulatedDevices lookalikes;
  for (Trace& trace : traces) {
    if (request.streams != 0) trace = spread_over_streams(std::move(trace), request.streams);
    try {
      const Setting own = setting_for(trace, request, setting, lookalikes);
      if (traces.size() == 1) report.device = own.device.name();
      report.traces.push_back(Replayer{request, own, progress}.replay(trace));
    } catch (const WorkFailed& error) {
      throw WorkFailed{text_of("{}: {}", showable(trace.path), error.what())};
    }
  }
  report.mean = mean_score(report.traces, [](const TraceResult& trace) { return trace.score; });
  for (std::size_t i = 0; i < report.traces.front().peers.size(); ++i) {
    report.peer_means.push_back(
        mean_score(report.traces, [i](const TraceResult& trace) { return trace.peers[i].score; }));
  }
  return report;
}

}  // namespace forebay::cli
