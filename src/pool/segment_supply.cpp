// The part of `Supply` for pools that take whole driver allocations: segments, or single blocks under
// `exact`.
#include <algorithm>

#include "base/fail.hpp"
#include "pool/supply.hpp"

namespace forebay::detail {
namespace {

constexpr std::size_t own_segment_from = 16 * mib;
// Smaller requests share segments of this size. On the recorded traces 16 MiB holds 2% more, and 64 no less.
constexpr std::size_t shared_segment_bytes = 32 * mib;
// Pinned memory cannot be paged out, so a shared segment is at most this share of what its pool holds.
constexpr std::size_t pinned_share = 32;
// Four streams, each with a nearly empty page of slabs and another of blocks, would spend this much.
constexpr std::size_t scarce_headroom = 16 * mib;

/// Whether a stream is new to a stream-bound heap that others already use. It then starts with a small
/// segment, since most streams need little.
bool is_new_stream(const Heap& heap, StreamListId stream_list) {
  if (!heap.traits.stream_bound || heap.blocks.free_bytes(stream_list) != 0) return false;
  bool others = false;
  heap.blocks.for_each_stream_list(
      [&](StreamListId each, const FreeLists& lists) { others |= each != ready_list && lists.count() != 0; });
  return others;
}

}  // namespace

Supplied Supply::grow_by_segment(const Request& request, bool pressure) {
  const Traits& traits = storage_.settings.traits;
  const Need& need = request.shortage.need;
  const RegionKind kind = request.shortage.kind(traits);
  bool shares = kind == RegionKind::blocks && need.bytes < own_segment_from;
  {
    const Locked guard{storage_.lock};
    if (request.heap->arena_of(kind).can_take(need)) return Supplied::yes;
    shares = shares && !is_new_stream(*request.heap, need.stream_list);
  }
  const std::size_t largest = storage_.settings.source->abilities().largest_allocation;
  // With a segment for each stream, neither a small device nor a pool near its limit can afford to round up
  // to a page.
  const bool own_size =
      traits.exact ||
      (traits.stream_bound &&
       (largest < scarce_headroom || (pages.headroom() < scarce_headroom && need.bytes < page_bytes / 2)));
  const std::size_t rounded =
      std::min(align_up(need.bytes, page_bytes), align_down(largest, traits.alignment));
  const std::size_t least = own_size ? need.bytes : std::max(need.bytes, rounded);
  if (shares && !own_size) {
    // A small limit or device is not spent on one segment, which a single live block would pin.
    const std::size_t by_size = traits.cpu_written ? pages.reserved_bytes() / pinned_share : SIZE_MAX;
    const std::size_t shared =
        align_down(std::min({shared_segment_bytes, pages.limit() / 8, largest / 8, by_size}), page_bytes);
    if (shared > least && shared <= pages.headroom() && add_segment(request, shared)) return Supplied::yes;
  }
  if (least > pages.limit()) return Supplied::at_limit;
  if (pressure && least > pages.headroom()) shrink(least - pages.headroom());
  if (least > pages.headroom()) return Supplied::at_limit;
  while (!add_segment(request, least)) {
    if (!pressure || shrink(least) == 0) return Supplied::device_full;
  }
  return Supplied::yes;
}

bool Supply::add_segment(const Request& request, std::size_t bytes) {
  const Traits& traits = storage_.settings.traits;
  const Address base =
      pages.allocate(bytes, std::max(request.shortage.need.alignment, traits.exact ? 1 : slab_alignment));
  if (base == 0) return false;
  try {
    enter_segment(*request.heap, request.shortage.kind(traits), {base, base + bytes});
  } catch (...) {
    succeeds_with_retries([&]() FOREBAY_NO_ANALYSIS { pages.release({base, base + bytes}); });
    throw;
  }
  return true;
}

void Supply::enter_segment(Heap& heap, RegionKind kind, Span span) {
  Block* whole = nullptr;
  {
    const Locked guard{storage_.lock};
    whole = storage_.add_region(heap, kind, span, false);
    storage_.regions.extend_use(*storage_.regions.find(span.begin), span.end);
  }
  pages.announce(span, true);
  heap.poison(span.begin, span.bytes());
  const Locked guard{storage_.lock};
  heap.arena_of(kind).release(whole, {});
}

// The ranges leave the address map first, since the driver may give them to another pool as soon as they are
// released.
std::size_t Supply::release_idle_segments(std::size_t bytes, Donors donors) {
  std::vector<std::unique_ptr<Region>> idle;
  std::size_t found = 0;
  {
    const Locked guard{storage_.lock};
    std::vector<Block*> wholes;
    const auto search = [&](Block* each) {
      if (found < bytes && each->is_whole_region() && !storage_.regions.find(each->address)->paged)
        found += wholes.emplace_back(each)->bytes;
      return found >= bytes;
    };
    storage_.for_each_heap([&](Heap& heap) {
      if (!is_among(donors, heap)) return;
      for (Arena* arena : {&heap.blocks, &heap.slab_space})
        arena->lists_for(ready_list).find(FreeLists::smallest_bytes, search);
    });
    idle.reserve(wholes.size());
    for (Block* each : wholes) idle.push_back(storage_.remove_region(each));
  }
  if (!idle.empty()) rcu_synchronize();
  for (const auto& each : idle) pages.announce(each->span(), false);
  try {
    for (; !idle.empty(); idle.pop_back()) pages.release(idle.back()->span());
  } catch (...) {
    for (const auto& kept : idle) enter_segment(kept->heap(), kept->kind(), kept->span());
    throw;
  }
  return found;
}

}  // namespace forebay::detail
