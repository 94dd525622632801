#include "report/failed_request.hpp"

#include <forebay/size.hpp>

#include <algorithm>

#include "failure.hpp"
#include "output/format.hpp"
#include "output/words.hpp"
#include "report/holders.hpp"

namespace forebay::cli {
namespace {

using Cause = FailedRequest::Cause;

Position last_failure_in(const Trace& trace) {
  Position position = trace.events.size();
  while (trace.events[position - 1].kind != Trace::Event::Kind::fail) --position;
  return position;
}

void follow_source(const Trace& trace, std::uint16_t source, FailedRequest& failure) {
  using Kind = Trace::Event::Kind;
  for (Position position = 0; position < trace.events.size(); ++position) {
    const Trace::Event& event = trace.events[position];
    if (position >= failure.moment.position) {
      failure.later_allocations += event.kind == Kind::allocate ? 1 : 0;
    } else if (event.kind == Kind::reserved && trace.amounts[event.index].source == source) {
      failure.reserved_bytes = trace.amounts[event.index].bytes;
    } else if (History::changes_live_bytes(event) && trace.allocations[event.index].source == source) {
      const std::uint64_t bytes = trace.allocations[event.index].bytes;
      failure.live_bytes = event.kind == Kind::free ? failure.live_bytes - bytes : failure.live_bytes + bytes;
      failure.earlier_peak_bytes = std::max(failure.earlier_peak_bytes, failure.live_bytes);
    }
  }
}

/// All the memory that the allocator could have used, where the file tells.
std::optional<std::uint64_t> capacity_at(const FailedRequest& failure) {
  if (!failure.reserved_bytes || !failure.device_free_bytes) return failure.limit_bytes;
  const std::uint64_t reserved = *failure.reserved_bytes;
  const std::uint64_t device = reserved + std::min(*failure.device_free_bytes, UINT64_MAX - reserved);
  return std::min(device, failure.limit_bytes.value_or(UINT64_MAX));
}

void judge(FailedRequest& failure) {
  // An allocator takes whole pages or segments, so this much may be out of its reach at the very end.
  constexpr std::uint64_t granule = std::uint64_t{20} << 20;
  const std::optional<std::uint64_t> capacity = capacity_at(failure);
  const std::uint64_t held = failure.reserved_bytes.value_or(failure.earlier_peak_bytes);
  failure.available_bytes = std::max(capacity.value_or(held), failure.live_bytes);
  if (failure.bytes > failure.unused_bytes()) {
    failure.cause = capacity || failure.reserved_bytes ? Cause::need : Cause::unknown;
    return;
  }
  const bool idle_would_do = held >= failure.needed_bytes();
  const std::uint64_t untaken = failure.available_bytes - std::min(failure.available_bytes, held);
  const bool could_grow = failure.reserved_bytes && untaken >= granule && untaken - granule >= failure.bytes;
  failure.cause = could_grow && !idle_would_do ? Cause::outside : Cause::fragmentation;
}

}  // namespace

std::optional<FailedRequest> last_failed_request(const History& history,
                                                 std::optional<std::uint64_t> limit_bytes) {
  const Trace& trace = history.trace();
  if (trace.failures.empty()) return std::nullopt;
  const Position position = last_failure_in(trace);
  const Trace::Failure& recorded = trace.failures[trace.events[position - 1].index];

  FailedRequest failure{holdings(history, position), recorded.bytes, trace.labels[recorded.label]};
  failure.device_free_bytes = recorded.device_free_bytes;
  failure.limit_bytes = limit_bytes ? limit_bytes : trace.sources[recorded.source].limit_bytes;
  failure.failures = trace.failures.size();
  follow_source(trace, recorded.source, failure);
  if (limit_bytes && *limit_bytes < failure.earlier_peak_bytes) {
    throw BadInput{text_of(
        "--limit {} is less than the {} that was live in {}; give all that the program had, with a unit, "
        "such as 16GiB",
        format_size(*limit_bytes), format_size(failure.earlier_peak_bytes), showable(trace.path))};
  }
  judge(failure);
  return failure;
}

}  // namespace forebay::cli
