#include "report/evidence.hpp"

#include <algorithm>
#include <optional>

#include "output/format.hpp"
#include "output/words.hpp"
#include "report/summary.hpp"

namespace forebay::cli {
namespace {

using Cause = FailedRequest::Cause;

// One pass of a model frees about as much as it keeps.
constexpr double turnovers_of_a_loop = 3;
constexpr std::size_t min_events_of_a_loop = 64;
// An allocator takes whole pages or segments, so it may be unable to use this much of the device's last free
// memory.
constexpr std::uint64_t largest_granule = std::uint64_t{20} << 20;
// Every allocator that runs out of memory has some gaps: two pages, or a few percent of what it holds.
constexpr std::uint64_t unavoidable_gap_bytes = std::uint64_t{4} << 20;
constexpr std::uint64_t unavoidable_gap_share = 32;

template <class Test>
const Trace::Source* chosen_source_that(const Trace& trace, const Test& test) {
  const auto found = std::find_if(trace.sources.begin(), trace.sources.end(),
                                  [&](const Trace::Source& source) { return source.chosen && test(source); });
  return found == trace.sources.end() ? nullptr : &*found;
}

bool states(const Trace& trace, std::uint64_t Trace::Facts::* fact) {
  return chosen_source_that(trace, [&](const Trace::Source& source) { return source.facts.*fact != 0; }) !=
         nullptr;
}

std::string doubt_about_allocations(const History& history) {
  if (!history.has_changes() || history.trace().recorded_allocations() != 0) return "";
  return "No allocation was recorded, so the file cannot tell how much the program needs.";
}

std::string doubt_about_peak(const History& history) {
  if (states(history.trace(), &Trace::Facts::earlier_memory_unknown))
    return "Memory from before the recording is unknown: the file gives no total, so there may have been "
           "more.";
  if (states(history.trace(), &Trace::Facts::events_missing))
    return "The file lacks events, so it cannot tell the program's true peak.";
  if (states(history.trace(), &Trace::Facts::order_unknown))
    return "The rows may have been sorted and have no times, so the file cannot tell the program's true "
           "peak.";
  return doubt_about_allocations(history);
}

/// Whether the program may have had more live before the recording than during it. It cannot have had more
/// than is still reserved at the start, unless it has emptied its cache.
bool may_miss_the_peak(const History& history) {
  const Trace& trace = history.trace();
  if (!history.has_changes() || trace.held_blocks == 0) return false;
  std::optional<std::uint64_t> reserved;
  for (Position position = 0; position < history.start(); ++position) {
    const Trace::Event& event = trace.events[position];
    if (event.kind == Trace::Event::Kind::reserved) reserved = trace.amounts[event.index].total;
  }
  return !reserved || *reserved > trace.peak_live_bytes;
}

std::string doubt_about_fit(const History& history) {
  const auto unserved = [](const Trace::Source& source) {
    const bool has_plug_in = source.device == "host" || source.device.starts_with("cuda:");
    return source.facts.amd_gpu != 0 || (source.allocator == "PyTorch" && !has_plug_in);
  };
  if (const Trace::Source* source = chosen_source_that(history.trace(), unserved)) {
    return text_of("Forebay serves PyTorch on the CPU and on NVIDIA GPUs, and {} is neither.", source->name);
  }
  if (states(history.trace(), &Trace::Facts::graphs))
    return "The program captured graphs, and the file does not tell how long they kept their memory.";
  if (states(history.trace(), &Trace::Facts::padded))
    return "Blocks had alignments of their own, or the pool's step changed, and the file does not tell "
           "which.";
  if (states(history.trace(), &Trace::Facts::order_unknown))
    return "The rows may have been sorted, so the file cannot tell which blocks were live together.";
  return doubt_about_allocations(history);
}

std::string doubt_about_limit(const History& history, const Doubts& doubts) {
  const Trace& trace = history.trace();
  if (!doubts.fit.empty()) return doubts.fit;
  if (!doubts.peak.empty()) return doubts.peak;
  if (!history.has_changes()) return "The file shows one moment, so it cannot tell what the program needs.";
  if (!trace.failures.empty()) return "A request failed, so the program may need more.";
  if (const std::size_t sources = trace.chosen_sources().size(); sources > 1)
    return text_of(
        "The {} sources are replayed as one pool, but a limit is for each; choose one with --source.",
        sources);
  if (chosen_source_that(trace, [](const Trace::Source& source) { return source.allocator == "managed"; }) !=
      nullptr)
    return "Managed memory comes from no pool, so a pool's limit does not apply to it.";
  // A whole step lies between two marks.
  if (may_miss_the_peak(history) && history.steps().size() < 2)
    return "The recording began late and has no whole step, so other parts of the program may need more.";
  return "";
}

bool repeats(const History& history) {
  if (!history.steps().empty() || history.end() - history.start() < min_events_of_a_loop) return false;
  double freed = 0;
  history.for_each_change([&](Position, std::uint32_t, std::uint64_t bytes, bool frees) {
    if (frees) freed += static_cast<double>(bytes);
  });
  return freed >= turnovers_of_a_loop * static_cast<double>(history.trace().peak_live_bytes);
}

/// All the memory that the allocator could have used, where the file tells.
std::optional<std::uint64_t> capacity_at(const FailedRequest& failure) {
  if (!failure.reserved_bytes || !failure.device_free_bytes) return failure.limit_bytes;
  const std::uint64_t reserved = *failure.reserved_bytes;
  const std::uint64_t device = reserved + std::min(*failure.device_free_bytes, UINT64_MAX - reserved);
  return std::min(device, failure.limit_bytes.value_or(UINT64_MAX));
}

Cause cause_of(const FailedRequest& failure, bool knows_capacity) {
  if (failure.bytes > failure.largest_allocation) return Cause::need;
  if (failure.bytes > failure.unused_bytes())
    return knows_capacity || failure.reserved_bytes ? Cause::need : Cause::unknown;
  // Only a stated limit says that there was room, which another process may have taken.
  if (!failure.reserved_bytes && failure.earlier_peak_bytes < failure.needed_bytes()) return Cause::unknown;

  const std::uint64_t held = std::min(failure.held_bytes(), failure.available_bytes);
  const std::uint64_t untaken = failure.available_bytes - held;
  const std::uint64_t gaps = failure.gap_bytes();
  const bool gaps_matter = gaps > std::max(unavoidable_gap_bytes, held / unavoidable_gap_share);
  if (gaps_matter && gaps >= failure.bytes) return Cause::fragmentation;
  if (untaken >= largest_granule && untaken - largest_granule >= failure.bytes) return Cause::outside;
  return gaps_matter && gaps + untaken >= failure.bytes ? Cause::fragmentation : Cause::need;
}

}  // namespace

Doubts doubts_about(const History& history) {
  Doubts doubts;
  doubts.peak = doubt_about_peak(history);
  if (!doubts.peak.empty() || may_miss_the_peak(history))
    doubts.waste =
        "The file cannot tell whether the excess was wasted, or live at a time that it does not show.";
  doubts.fit = doubt_about_fit(history);
  doubts.limit = doubt_about_limit(history, doubts);
  if (history.steps().size() < min_steps_for_growth) {
    doubts.growth = "The file marks fewer than three steps, so it cannot tell a leak from one long phase.";
    doubts.repeats = repeats(history);
  }
  return doubts;
}

void judge(FailedRequest& failure) {
  const std::optional<std::uint64_t> capacity = capacity_at(failure);
  failure.available_bytes = std::max(capacity.value_or(failure.held_bytes()), failure.live_bytes);
  failure.cause = cause_of(failure, capacity.has_value());
}

}  // namespace forebay::cli
