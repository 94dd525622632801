#include "trace/held_blocks.hpp"

#include <algorithm>
#include <unordered_map>

#include "trace/live_blocks.hpp"

namespace forebay::cli {
namespace {

template <class Value>
void make_room_in_front(Sequence<Value>& values, std::size_t count) {
  values.resize(values.size() + count);
  if (count > 0) std::copy_backward(values.begin(), values.end() - count, values.end());
}

}  // namespace

std::uint32_t HeldBlocks::add(const Trace::Allocation& block, Evidence evidence, Trace::Event hold,
                              const Trace& so_far) {
  entries_.push_back({block, hold, static_cast<std::uint32_t>(so_far.allocations.size()), evidence});
  return first_index + static_cast<std::uint32_t>(entries_.size() - 1);
}

void HeldBlocks::drop_impossible(const Trace& trace) {
  const auto contradict = [](Entry& entry) {
    entry.dropped = entry.evidence == Evidence::inferred;
    entry.block.address = 0;
  };
  std::unordered_map<SourceKey, Entry*, SourceKey::Hash> by_address;
  for (Entry& entry : entries_) {
    if (entry.block.address == 0) continue;
    if (!by_address.emplace(SourceKey{entry.block.address, entry.block.source}, &entry).second)
      contradict(entry);
  }
  if (by_address.empty()) return;
  for (std::size_t i = 0; i < trace.allocations.size(); ++i) {
    const auto found = by_address.find({trace.allocations[i].address, trace.allocations[i].source});
    if (found != by_address.end() && i < found->second->allocations_before) contradict(*found->second);
  }
}

void HeldBlocks::add_remainders(const Trace& trace) {
  for (const Entry& entry : entries_) {
    const auto total = totals_.find(entry.block.source);
    if (!entry.dropped && total != totals_.end()) total->second -= std::min(total->second, entry.block.bytes);
  }
  for (const auto& [source, bytes] : totals_) {
    if (bytes > 0) add({.bytes = bytes, .source = source}, Evidence::stated, {}, trace);
  }
}

std::size_t HeldBlocks::put_first(Trace& trace) {
  if (entries_.empty() && totals_.empty()) return 0;
  drop_impossible(trace);
  add_remainders(trace);
  std::uint32_t held = 0;
  for (Entry& entry : entries_) {
    entry.hold.kind = Trace::Event::Kind::hold;
    if (!entry.dropped) entry.hold.index = held++;
  }

  std::size_t kept = 0;
  for (Trace::Event event : trace.events) {
    if (event.names_block() && is_held(event.index)) {
      const Entry& entry = entries_[event.index - first_index];
      if (entry.dropped) continue;
      event.index = entry.hold.index;
    } else if (event.names_block()) {
      event.index += held;
    }
    trace.events[kept++] = event;
  }
  trace.events.resize(kept);

  make_room_in_front(trace.events, held);
  make_room_in_front(trace.allocations, held);
  for (const Entry& entry : entries_) {
    if (entry.dropped) continue;
    trace.events[entry.hold.index] = entry.hold;
    trace.allocations[entry.hold.index] = entry.block;
  }
  return entries_.size() - held;
}

}  // namespace forebay::cli
