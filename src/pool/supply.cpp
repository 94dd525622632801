#include "pool/supply.hpp"

#include <sys/mman.h>

#include "base/fail.hpp"
#include "base/hash.hpp"

namespace forebay::detail {

Supply::Supply(Storage& storage)
    : pages{storage.settings, storage.driver_calls,
            [&storage](std::size_t bytes) {
              if (!storage.observer) return;
              const Locked guard{storage.lock};
              storage.observer->on_reserved(bytes);
            }},
      storage_{storage} {}

namespace {

// CUDA waits for the device to be idle before it frees pinned memory, so less than this is not worth
// releasing.
constexpr std::size_t idle_worth_a_wait = 256 * mib;

// Pinned memory is scarce for the whole machine, so idle segments are released when a request fits none of
// them.
bool replaces_idle_segments(const Traits& traits) noexcept {
  return traits.cpu_written && !traits.paged && !traits.exact;
}

}  // namespace

Supplied Supply::grow(const Request& request, Moves moves) {
  // Sleeping and host-backed heaps need mapped pages.
  if (request.heap->group || is_on_host(request.heap->pages)) return grow_by_pages(request, moves);
  const std::size_t bytes = align_up(request.shortage.need.bytes, page_bytes);
  if (moves == Moves::by_policy && replaces_idle_segments(storage_.settings.traits)) {
    const auto in_use = static_cast<std::size_t>(storage_.usage().bytes);
    const bool trades = pages.reserved_bytes() > in_use + idle_worth_a_wait &&
                        policy_.moves(pages.reserved_bytes() + bytes, pages.limit());
    policy_.note_growth(bytes, trades ? release_idle_segments(bytes, Donors::any) : 0, true);
  }
  return paged_ ? grow_by_pages(request, moves) : grow_by_segment(request, moves == Moves::all);
}

bool Supply::prefers_moving(const Request& request) {
  if (is_on_host(request.heap->pages) || (!paged_ && !replaces_idle_segments(storage_.settings.traits)))
    return false;
  const Locked supplying{pages.mutex};
  const Usage usage = storage_.usage();
  const std::size_t bytes = request.shortage.need.bytes;
  // Ordinary host memory is released promptly, so an earlier peak says nothing of what the pool holds now.
  const std::size_t earlier = storage_.settings.traits.process_memory ? 0 : usage.peak_bytes;
  policy_.note_miss(bytes, std::max(earlier, usage.bytes + request.charged));
  return policy_.moves(pages.reserved_bytes() + align_up(bytes, page_bytes), pages.limit());
}

std::size_t Supply::shrink(std::size_t bytes, Donors donors) {
  std::size_t released = 0;
  if (storage_.settings.traits.paged) {
    released = unmap_idle(bytes, donors, is_on_device);
    if (bytes == SIZE_MAX) release_host_pages(false);
    release_unused_reservations();
  }
  if (!paged_ && released < bytes) released += release_idle_segments(bytes - released, donors);
  if (donors == Donors::any) policy_.note_release();
  const Locked guard{storage_.lock};
  storage_.other_heaps.remove_if(
      [](const Heap& each) { return each.retired && each.blocks.empty() && each.slab_space.empty(); });
  return released;
}

void Supply::discard_gaps() {
  // A narrower gap would soon serve again, and is not worth its page faults.
  constexpr std::size_t narrowest = 256 * kib;
  constexpr std::size_t unit = 64 * kib;  // A multiple of any system's page.
  // A ready block's sequence number is otherwise unused. While it matches this stamp, the gap has not been
  // reused since it was discarded.
  const auto stamp = [](const Block* gap) { return fibonacci_hash(gap->address) ^ gap->bytes; };
  std::vector<Block*> gaps;
  {
    const Locked guard{storage_.lock};
    Arena& arena = storage_.heap.blocks;
    FreeLists& ready = arena.lists_for(ready_list);
    gaps.reserve(ready.count());
    arena.prepare_cuts(1);
    ready.find(narrowest, [&](Block* each) FOREBAY_NO_ANALYSIS {
      if (each->sequence != stamp(each)) gaps.push_back(arena.cut(each, {each->address, each->end()}));
      return false;
    });
  }
  for (const Block* each : gaps) {
    const Address begin = align_up(each->address, unit);
    madvise(pointer_to(begin), align_down(each->end(), unit) - begin, MADV_DONTNEED);
  }
  const Locked again{storage_.lock};
  for (Block* each : gaps) {
    each->sequence = stamp(each);
    storage_.heap.blocks.release(each, {});
  }
}

std::size_t Supply::release_all() noexcept {
  const Locked supplying{pages.mutex};
  const std::size_t bytes = pages.reserved_bytes();
  Regions::ByBase regions;
  {
    const Locked guard{storage_.lock};
    regions = storage_.regions.remove_all();
  }
  rcu_synchronize();
  for (const auto& entry : regions) {
    const Region& region = *entry.second;
    if (region.holds_slabs()) region.for_each<Slab>([](Slab& slab) { SlabDeleter{}(&slab); });
    if (region.paged) {
      pages.unreserve(region.span());
    } else {
      succeeds_with_retries([&]() FOREBAY_NO_ANALYSIS { pages.release(region.span()); });
    }
  }
  return bytes;
}

}  // namespace forebay::detail
