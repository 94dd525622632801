#pragma once

#include <string>
#include <vector>

#include "trace/trace.hpp"
#include "trace/writer.hpp"

// What the readers' tests and their fuzzer both ask of a trace.
namespace forebay::cli {

inline bool index_is_in_range(const Trace& trace, const Trace::Event& event) {
  using enum Trace::Event::Kind;
  const auto chosen = [&](const auto& items) {
    return event.index < items.size() && items[event.index].source < trace.sources.size() &&
           trace.sources[items[event.index].source].chosen;
  };
  if (event.names_block())
    return chosen(trace.allocations) && trace.allocations[event.index].label < trace.labels.size();
  if (event.kind == fail)
    return chosen(trace.failures) && trace.failures[event.index].label < trace.labels.size();
  if (event.kind == step) return event.index < trace.labels.size();
  return event.kind == reserved ? chosen(trace.amounts) : chosen(trace.ranges);
}

/// The first of trace.hpp's promises that the trace breaks; empty if none.
inline std::string broken_promise(const Trace& trace) {
  using enum Trace::Event::Kind;
  std::vector<bool> live;
  std::uint64_t time = 0;
  std::uint64_t bytes = 0;
  std::uint64_t peak = 0;
  for (std::size_t i = 0; i < trace.events.size(); ++i) {
    const Trace::Event& event = trace.events[i];
    if (event.time < time) return "time steps back";
    time = event.time;
    if (event.stream >= trace.streams || !index_is_in_range(trace, event)) return "a number is out of range";
    if ((event.kind == hold) != (i < trace.held_blocks)) return "the holds are not first";
    if (event.kind == hold || event.kind == allocate) {
      if (event.index != live.size()) return "blocks are born out of order";
      live.push_back(true);
      peak = std::max(peak, bytes += trace.allocations[event.index].bytes);
    } else if (event.names_block()) {
      if (event.index >= live.size() || !live[event.index]) return "a block is used or freed while not live";
      live[event.index] = event.kind == use;
      if (event.kind == free) bytes -= trace.allocations[event.index].bytes;
    }
  }
  if (live.size() != trace.allocations.size()) return "a block is never born";
  if (live.empty() && trace.failures.empty()) return "it is empty";
  return peak == trace.peak_live_bytes ? "" : "the peak is wrong";
}

inline std::string converted(const Trace& trace) {
  std::string text;
  write_trace(trace, [&](std::string_view piece) { text += piece; });
  return text;
}

}  // namespace forebay::cli
