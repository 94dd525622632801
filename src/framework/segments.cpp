#include "framework/segments.hpp"

#include "framework/counters.hpp"

namespace forebay::detail::framework {
namespace {

template <class Records>
auto record_at(Records& records, Address address) noexcept {
  auto after = records.upper_bound(address);
  if (after == records.begin() || address >= std::prev(after)->second.end()) return records.end();
  return --after;
}

}  // namespace

void Segments::count(const Segment& segment, std::size_t bytes, bool added) {
  change(metrics_[reserved_bytes], segment.small, bytes, added);
  if (!segment.expandable) {
    change(metrics_[Metric::segment], segment.small, 1, added);
    whole_ += added ? 1 : -1;
  }
  if (segment.pool == PoolId{}) return;
  Counters& of_pool = reserved_by_pool[segment.pool];
  change(of_pool, segment.small, bytes, added);
  if (of_pool[0].current == 0) reserved_by_pool.erase(segment.pool);
}

void Segments::join_next(Records::iterator first) noexcept {
  const auto second = std::next(first);
  if (second == records_.end() || second->second.region != first->second.region ||
      second->first != first->second.end()) {
    return;
  }
  first->second.segment.bytes += second->second.segment.bytes;
  records_.erase(second);
}

void Segments::add(Segment segment, Address region) {
  segment.ordinal = next_ordinal_;
  next_ordinal_ += next_ordinal_ != INT32_MAX ? 1 : 0;
  const Address address = segment.address;
  const auto added = records_.emplace(address, Record{std::move(segment), region}).first;
  count(added->second.segment, added->second.segment.bytes, true);
  join_next(added);
  if (added != records_.begin()) join_next(std::prev(added));
}

Segment Segments::remove(Span span) {
  const auto found = record_at(records_, span.begin);
  if (found == records_.end()) return {};
  Segment whole = found->second.segment;
  if (const Address end = found->second.end(); span.end < end) {
    Segment& rest = records_.emplace(span.end, found->second).first->second.segment;
    rest.address = span.end;
    rest.bytes = end - span.end;
  }
  found->second.segment.bytes = span.begin - whole.address;
  if (span.begin == whole.address) records_.erase(found);
  count(whole, span.bytes(), false);
  return whole;
}

const Segment* Segments::find(Address address) const noexcept {
  const auto found = record_at(records_, address);
  return found != records_.end() ? &found->second.segment : nullptr;
}

std::vector<Segment> Segments::list(PoolId pool) const {
  std::vector<Segment> listed;
  for (const auto& [address, each] : records_) {
    if (pool == PoolId{} || each.segment.pool == pool) listed.push_back(each.segment);
  }
  return listed;
}

// The block cuts one gap into those on its sides. An empty segment is not split, so its gap does not count.
void Segments::count_active(Span block, bool active) {
  const auto found = record_at(records_, block.begin);
  if (found == records_.end() || found->second.segment.expandable) return;
  auto& [segment, region, blocks] = found->second;
  if (!active && blocks.erase(block.begin) == 0) return;
  const auto next = blocks.lower_bound(block.begin);
  const Span gap{next == blocks.begin() ? segment.address : std::prev(next)->second,
                 next == blocks.end() ? found->second.end() : next->first};
  const auto count_gap = [&, small = segment.small](Span part, bool added) {
    if (part.begin >= part.end) return;
    change(metrics_[inactive_split], small, 1, added);
    change(metrics_[inactive_split_bytes], small, part.bytes(), added);
  };
  const bool biased = blocks.empty();
  if (active) blocks.emplace(block.begin, block.end);
  if (active && !biased) count_gap(gap, false);
  count_gap({gap.begin, block.begin}, active);
  count_gap({block.end, gap.end}, active);
  if (!active && !biased) count_gap(gap, true);
}

void tile(std::vector<Segment>& segments, const std::multimap<Address, BlockState>& blocks) {
  for (Segment& segment : segments) {
    const Address end = segment.address + segment.bytes;
    Address covered = segment.address;
    for (auto each = blocks.lower_bound(covered); each != blocks.end() && each->first < end; ++each) {
      if (each->first < covered || each->first + each->second.bytes > end) continue;
      if (each->first != covered) segment.blocks.push_back({each->first - covered});
      covered = each->first + segment.blocks.emplace_back(each->second).bytes;
    }
    if (covered != end) segment.blocks.push_back({end - covered});
  }
}

}  // namespace forebay::detail::framework
