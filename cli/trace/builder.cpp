#include "trace/builder.hpp"

#include <algorithm>
#include <utility>

#include "output/format.hpp"

namespace forebay::cli {

using Kind = Trace::Event::Kind;

void TraceBuilder::allocate(const std::string& id, std::uint64_t bytes, const std::string& stream) {
  if (id.empty()) input_.refuse("the allocation has no id");
  if (trace_.allocations.size() == UINT32_MAX) input_.refuse("a trace holds fewer than 2^32 allocations");
  if (bytes > UINT64_MAX - live_bytes_) input_.refuse("the live sizes add up to more than 64 bits can hold");
  const auto index = static_cast<std::uint32_t>(trace_.allocations.size());
  if (!live_.emplace(id, index).second) {
    input_.refuse(text_of("id {} is allocated again before its free", excerpt(id)));
  }
  trace_.allocations.push_back({bytes});
  trace_.events.push_back({trace_.events.size(), index, stream_number(stream), Kind::allocate});
  live_bytes_ += bytes;
  trace_.peak_live_bytes = std::max(trace_.peak_live_bytes, live_bytes_);
}

void TraceBuilder::free(const std::string& id, std::optional<std::uint64_t> bytes,
                        const std::string& stream) {
  const auto found = live_.find(id);
  if (found == live_.end()) {
    input_.refuse(text_of("id {} is freed before it is allocated, or freed twice", excerpt(id)));
  }
  const std::uint64_t allocated = trace_.allocations[found->second].bytes;
  if (bytes && *bytes != allocated) {
    input_.refuse(text_of("id {} is freed with size {} but was allocated with size {}", excerpt(id), *bytes,
                          allocated));
  }
  trace_.events.push_back({trace_.events.size(), found->second, stream_number(stream), Kind::free});
  live_bytes_ -= allocated;
  live_.erase(found);
}

void TraceBuilder::step() {
  trace_.events.push_back({trace_.events.size(), 0, 0, Kind::step});
}

Trace TraceBuilder::finish() && {
  if (trace_.allocations.empty()) input_.refuse("the trace ends without a single allocation");
  trace_.format = "Forebay trace";
  trace_.sources.push_back({.name = "pool",
                            .chosen = true,
                            .allocations = trace_.allocations.size(),
                            .peak_live_bytes = trace_.peak_live_bytes});
  return std::move(trace_);
}

std::uint16_t TraceBuilder::stream_number(const std::string& name) {
  const auto [entry, added] = streams_.try_emplace(name, static_cast<std::uint16_t>(trace_.streams));
  if (added && ++trace_.streams > most_streams) {
    input_.refuse(text_of("the trace has more than {} streams", most_streams));
  }
  return entry->second;
}

}  // namespace forebay::cli
