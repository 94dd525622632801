#include "trace/selection.hpp"

#include <forebay/size.hpp>

#include <algorithm>
#include <array>
#include <map>

#include "failure.hpp"
#include "output/format.hpp"
#include "output/words.hpp"
#include "trace/builder.hpp"
#include "trace/csv_table.hpp"

namespace forebay::cli {
namespace {

using Kind = Trace::Event::Kind;

[[noreturn]] void refuse_trace(const Trace& trace, std::string_view cause) {
  throw BadInput{text_of("{}: {}", showable(trace.path), cause)};
}

/// Follows live bytes through the events.
struct Level {
  std::uint64_t live{};
  std::uint64_t peak{};

  void apply(const Trace& trace, const Trace::Event& event) {
    const std::uint64_t bytes = trace.allocations[event.index].bytes;
    if (event.kind == Kind::free) live -= bytes;
    if (event.kind != Kind::hold && event.kind != Kind::allocate) return;
    if (bytes > UINT64_MAX - live) refuse_trace(trace, live_bytes_overflow);
    live += bytes;
    peak = std::max(peak, live);
  }
};

/// Gives each source its figures. Returns which of them have a block or a failure.
std::vector<bool> measure_sources(Trace& trace) {
  std::vector<Level> levels(trace.sources.size());
  std::vector<bool> used(trace.sources.size());
  for (const Trace::Event& event : trace.events) {
    if (!event.names_block()) continue;
    const std::uint16_t source = trace.allocations[event.index].source;
    levels[source].apply(trace, event);
    trace.sources[source].allocations += event.kind == Kind::allocate ? 1 : 0;
    used[source] = true;
  }
  for (const Trace::Failure& failure : trace.failures) used[failure.source] = true;
  for (std::size_t i = 0; i < levels.size(); ++i) trace.sources[i].peak_live_bytes = levels[i].peak;
  return used;
}

/// Drops the sources that are not `used`, and returns each one's new number; none for a dropped one.
std::vector<std::optional<std::uint16_t>> drop_unused(Trace& trace, const std::vector<bool>& used) {
  std::vector<std::optional<std::uint16_t>> numbers(used.size());
  std::vector<Trace::Source> kept;
  std::map<std::string, std::size_t> namesakes;
  for (std::size_t i = 0; i < used.size(); ++i) {
    if (!used[i]) continue;
    numbers[i] = static_cast<std::uint16_t>(kept.size());
    ++namesakes[kept.emplace_back(std::move(trace.sources[i])).name];
  }
  std::map<std::string, std::size_t> seen;
  for (Trace::Source& source : kept) {
    if (namesakes[source.name] > 1) source.name += text_of("#{}", ++seen[source.name]);
  }
  trace.sources = std::move(kept);
  return numbers;
}

/// The busiest few of the sources that are, or are not, chosen.
std::string list_sources(const Trace& trace, bool chosen) {
  constexpr std::size_t max_listed = 6;
  std::vector<const Trace::Source*> listed;
  for (const Trace::Source& source : trace.sources) {
    if (source.chosen == chosen) listed.push_back(&source);
  }
  const std::size_t count = listed.size();
  const auto busier = [](auto* a, auto* b) {
    return std::tie(b->allocations, a) < std::tie(a->allocations, b);
  };
  std::sort(listed.begin(), listed.end(), busier);
  listed.resize(std::min(count, max_listed));
  std::string text;
  for (const Trace::Source* source : listed) {
    text += text_of("{}{} ({}, peak {})", text.empty() ? "" : ", ", source->name,
                    count_of(source->allocations, "allocation"), format_size(source->peak_live_bytes));
  }
  return count > max_listed ? text_of("{} and {} more", text, count - max_listed) : text;
}

void choose_named(Trace& trace, const std::string& names) {
  for (std::size_t start = 0; start <= names.size();) {
    const std::size_t end = std::min(names.find(',', start), names.size());
    const std::string name = names.substr(start, end - start);
    start = end + 1;
    const std::string wanted = lower_case(name) == "cpu" ? "host" : lower_case(name);
    bool found = false;
    for (Trace::Source& source : trace.sources) {
      const bool on_device = !wanted.empty() && lower_case(source.device) == wanted &&
                             !is_beside_device_memory(source.allocator);
      if (wanted == "all" || on_device || lower_case(source.name) == wanted) found = source.chosen = true;
    }
    if (found) continue;
    for (Trace::Source& source : trace.sources) source.chosen = false;
    refuse_trace(trace, text_of("--source: the file has no device or allocator {}; it has {}",
                                in_quotes(name), list_sources(trace, false)));
  }
}

/// A user most likely wants a failure explained, so its device is preferred to the busiest.
void choose_unasked(Trace& trace, const Trace::Source* failed) {
  using Load = std::pair<std::uint64_t, double>;  // Allocations, then bytes: a state dump has only those.
  std::map<std::string, Load> loads;
  for (const Trace::Source& source : trace.sources) {
    if (!source.accelerator) continue;
    loads[source.device].first += source.allocations;
    loads[source.device].second += static_cast<double>(source.peak_live_bytes);
  }
  const auto busiest =
      std::max_element(loads.begin(), loads.end(), [](auto& a, auto& b) { return a.second < b.second; });
  for (Trace::Source& source : trace.sources) {
    if (loads.empty() || &source == failed) {
      source.chosen = true;
    } else if (failed == nullptr || failed->accelerator) {
      source.chosen =
          source.accelerator && source.device == (failed != nullptr ? failed->device : busiest->first);
    }
  }
  if (trace.sources.size() == 1) return;
  const std::string others = list_sources(trace, false);
  trace.notices.insert(
      trace.notices.begin(),
      others.empty() ? text_of("Taking all {} sources together: {}. To take one, pass --source NAME.",
                               trace.sources.size(), list_sources(trace, true))
                     : text_of("Taking the {}: {}. The file also has {}. To choose, pass "
                               "--source NAME or --source all.",
                               failed != nullptr ? "device that ran out of memory" : "busiest accelerator",
                               list_sources(trace, true), others));
}

/// Removes, in place, what belongs to sources that were not chosen.
class Narrower {
 public:
  Narrower(Trace& trace, std::vector<std::optional<std::uint16_t>> numbers)
      : trace_{trace}, numbers_{std::move(numbers)} {}

  void narrow() {
    warn_of_failures_elsewhere();
    const Indices blocks = keep_chosen(trace_.allocations);
    const Indices failures = keep_chosen(trace_.failures);
    const Indices amounts = keep_chosen(trace_.amounts);
    const Indices ranges = keep_chosen(trace_.ranges);
    keep_chosen(trace_.elastic);
    std::size_t kept = 0;
    for (Trace::Event event : trace_.events) {
      if (event.names_block()) event.index = blocks[event.index];
      if (event.kind == Kind::fail) event.index = failures[event.index];
      if (event.kind == Kind::reserved) event.index = amounts[event.index];
      if (event.kind == Kind::segment || event.kind == Kind::release) event.index = ranges[event.index];
      if (event.index != gone) trace_.events[kept++] = event;
    }
    trace_.events.resize(kept);
  }

 private:
  using Indices = std::vector<std::uint32_t>;
  static constexpr std::uint32_t gone = UINT32_MAX;

  template <class Items>
  Indices keep_chosen(Items& items) {
    Indices indices(items.size(), gone);
    std::uint32_t kept = 0;
    for (std::size_t i = 0; i < items.size(); ++i) {
      const auto source = numbers_[items[i].source];
      if (!source || !trace_.sources[*source].chosen) continue;
      items[kept] = items[i];
      items[kept].source = *source;
      indices[i] = kept++;
    }
    items.resize(kept);
    return indices;
  }

  void warn_of_failures_elsewhere() {
    for (const Trace::Failure& failure : trace_.failures) {
      const Trace::Source& source = trace_.sources[*numbers_[failure.source]];
      if (source.chosen) continue;
      trace_.warnings.push_back(
          text_of("A request of {} failed on {}, which is left out. To see it, pass --source {}.",
                  format_size(failure.bytes), source.name, source.name));
      return;
    }
  }

  Trace& trace_;
  std::vector<std::optional<std::uint16_t>> numbers_;
};

/// Counts streams, threads and time from what is left.
void renumber(Trace& trace) {
  std::vector<std::uint16_t> streams(max_streams);
  std::array<std::optional<std::uint8_t>, UINT8_MAX + 1> threads{};
  std::size_t threads_seen = 0;
  std::optional<std::uint64_t> start;
  std::uint64_t position = 0;
  for (Trace::Event& event : trace.events) {
    std::uint16_t& stream = streams[event.stream];
    if (event.stream != 0 && stream == 0) stream = static_cast<std::uint16_t>(trace.streams++);
    event.stream = stream;
    if (!threads[event.thread]) threads[event.thread] = static_cast<std::uint8_t>(threads_seen++);
    event.thread = *threads[event.thread];
    if (event.kind == Kind::hold) continue;
    if (!start) start = event.time;
    event.time = trace.clock == Trace::Clock::order ? position++ : event.time - *start;
  }
  for (ElasticEvent& event : trace.elastic) event.time -= std::min(event.time, start.value_or(0));
}

void measure_live(Trace& trace) {
  Level level;
  for (const Trace::Event& event : trace.events) {
    if (event.names_block()) level.apply(trace, event);
    if (event.kind != Kind::hold) continue;
    ++trace.held_blocks;
    trace.held_bytes = level.live;
  }
  trace.peak_live_bytes = level.peak;
  if (trace.held_blocks > 0 && trace.recorded_allocations() > 0) {
    trace.notices.push_back(text_of("{} was live before the recording began, and counts toward the peak.",
                                    format_size(trace.held_bytes)));
  }
}

/// A sum over the sources means nothing unless every chosen one has its part.
void measure_reserve(Trace& trace) {
  std::vector<std::optional<std::uint64_t>> reserves(trace.sources.size());
  std::uint64_t total = 0;
  std::uint64_t peak = 0;
  for (Trace::Amount& amount : trace.amounts) {
    total -= reserves[amount.source].value_or(0);
    if (amount.bytes > UINT64_MAX - total)
      refuse_trace(trace, "the reserved sizes add up to more than 64 bits can hold");
    reserves[amount.source] = amount.bytes;
    amount.total = total += amount.bytes;
    peak = std::max(peak, total);
  }
  trace.peak_reserved_bytes = peak;
  trace.limit_bytes = 0;
  for (std::size_t i = 0; i < trace.sources.size(); ++i) {
    if (!trace.sources[i].chosen) continue;
    if (!reserves[i]) trace.peak_reserved_bytes.reset();
    const auto limit = trace.sources[i].limit_bytes;
    if (!limit || (trace.limit_bytes && *limit > UINT64_MAX - *trace.limit_bytes)) trace.limit_bytes.reset();
    if (trace.limit_bytes) *trace.limit_bytes += *limit;
  }
}

}  // namespace

void select_sources(Trace& trace, const ReadOptions& options) {
  const std::vector<bool> used = measure_sources(trace);
  const auto numbers = drop_unused(trace, used);
  Narrower narrower{trace, numbers};
  if (options.source.empty()) {
    choose_unasked(trace,
                   trace.failures.empty() ? nullptr : &trace.sources[*numbers[trace.failures.back().source]]);
  } else {
    choose_named(trace, options.source);
  }
  if (used.size() > 1) narrower.narrow();
  renumber(trace);
  measure_live(trace);
  measure_reserve(trace);
}

}  // namespace forebay::cli
