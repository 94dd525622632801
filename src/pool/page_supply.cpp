// The part of `Supply` for pools with virtual memory management (VMM).
#include <algorithm>
#include <optional>

#include "base/fail.hpp"
#include "pool/supply.hpp"

namespace forebay::detail {
namespace {

constexpr std::size_t largest_slab_reservation = 2 * gib;
// A program may have thousands of graphs or groups, most of them small.
constexpr std::size_t first_exclusive_reservation = 4 * gib;
// NumPy asks for huge pages from this size on.
constexpr std::size_t large_block_bytes = 4 * mib;

}  // namespace

/// Runs of idle physical handles that have been taken out of their arenas. The destructor returns them as
/// free blocks, or as holes if they are marked `gone`.
class Supply::IdleRuns {
 public:
  struct Run {
    Heap* heap{};
    Arena* arena{};
    Block* block{};
    bool gone{};

    [[nodiscard]] Span span() const noexcept { return {block->address, block->end()}; }
  };

  explicit IdleRuns(Storage& storage, Donors donors = Donors::any) noexcept
      : storage_{storage}, donors_{donors} {}
  IdleRuns(const IdleRuns&) = delete;
  IdleRuns& operator=(const IdleRuns&) = delete;
  ~IdleRuns() {
    const Locked guard{storage_.lock};
    for (const Run& run : runs) {
      if (run.gone) {
        run.arena->release_as_hole(run.block);
      } else {
        run.heap->poison(run.block->address, run.block->bytes);
        run.arena->release(run.block, {});
      }
    }
  }

  /// Takes handles outside `spared` until it has `wanted` bytes.
  /// Slab space comes first, and then the smallest gaps, as the least likely to be wanted again.
  void take(const PageTable::Runs& table, std::size_t wanted, Span spared, std::size_t depth,
            bool (*of_kind)(PageKind) = is_on_device) FOREBAY_NO_ANALYSIS {
    for (const RegionKind kind : {RegionKind::slabs, RegionKind::blocks}) {
      storage_.for_each_heap([&](Heap& heap) {
        if (is_among(donors_, heap) && of_kind(heap.pages) && bytes < wanted)
          take_from(heap, heap.arena_of(kind), table, wanted, spared, depth);
      });
    }
  }

  std::vector<Run> runs;
  std::size_t bytes{};

 private:
  void take_from(Heap& heap, Arena& arena, const PageTable::Runs& table, std::size_t wanted, Span spared,
                 std::size_t depth) {
    std::vector<std::pair<Block*, Span>> found;
    std::size_t total = bytes;
    const auto search = [&](Block* gap) {
      // From the end, since blocks are cut from the start.
      for (auto run = table.lower_bound(gap->end()); run != table.begin() && total < wanted;) {
        --run;
        const Span span{run->first, run->first + run->second.bytes};
        if (span.begin < gap->address) break;
        if (span.end > gap->end() || span.overlaps(spared)) continue;
        if (found.empty() || found.back().first != gap || found.back().second.begin != span.end)
          found.emplace_back(gap, span);
        found.back().second.begin = span.begin;
        total += span.bytes();
      }
      return total >= wanted;
    };
    arena.lists_for(ready_list).find(page_bytes, search, depth);
    runs.reserve(runs.size() + found.size());
    arena.prepare_cuts(found.size());
    // A cut leaves the gap's record describing the part after it, so the lowest span is cut first.
    std::reverse(found.begin(), found.end());
    for (const auto& [gap, span] : found) runs.push_back({&heap, &arena, arena.cut(gap, span)});
    bytes = total;
  }

  Storage& storage_;
  const Donors donors_;
};

Supplied Supply::grow_by_pages(const Request& request, Moves moves) {
  const Need& need = request.shortage.need;
  const bool on_host = is_on_host(request.heap->pages);
  if (!on_host && need.bytes > pages.limit()) return Supplied::at_limit;
  if (!on_host && request.charged > storage_.settings.largest_block) return Supplied::device_full;
  Arena& arena = request.heap->arena_of(request.shortage.kind(request.heap->traits));
  for (;;) {
    IdleRuns idle{storage_};
    std::optional<Growth> growth;
    {
      const Locked guard{storage_.lock};
      if (!request.heap->awake()) request.heap->fail_asleep();
      if (arena.can_take(need)) return Supplied::yes;
      growth = arena.plan_growth(need);
      if (const std::size_t wanted = growth && !on_host ? bytes_to_move(growth->fresh.bytes(), moves) : 0) {
        idle.take(pages.runs(), wanted, growth->block, std::max(need.depth, wanted / page_bytes));
      }
    }
    if (growth) return on_host ? fill_from_host(request, *growth) : fill(request, *growth, idle, moves);
    if (reserve(request)) continue;
    // A reservation can be released only after its idle pages have been.
    if (moves != Moves::all || shrink(SIZE_MAX) == 0) return Supplied::no_addresses;
  }
}

std::size_t Supply::bytes_to_move(std::size_t fresh, Moves moves) const noexcept {
  if (moves == Moves::none) return 0;
  if (moves == Moves::by_policy)
    return policy_.moves(pages.reserved_bytes() + fresh, pages.limit()) ? fresh : 0;
  // A loop near its limit stops moving pages soonest if the pool first grows to the limit.
  return fresh > pages.headroom() ? fresh - align_down(pages.headroom(), page_bytes) : fresh;
}

// Holes change only under the page table's mutex, so the growth's hole is still as it was planned.
Supplied Supply::fill(const Request& request, const Growth& growth, IdleRuns& idle, Moves moves) {
  const std::size_t wanted = growth.fresh.bytes();
  if (wanted > idle.bytes && wanted - idle.bytes > pages.headroom()) return Supplied::at_limit;
  const Span hole{growth.hole->address, growth.hole->end()};
  const Settings& settings = storage_.settings;
  const bool fragmented = moves == Moves::by_policy && policy_.is_fragmented(pages.reserved_bytes());
  const auto sizes_after = [&](std::size_t growth_bytes) FOREBAY_REQUIRES(pages.mutex) {
    return HandleSizes{settings, pages.limit(), pages.reserved_bytes() + growth_bytes, pages.runs().size(),
                       fragmented};
  };
  const auto is_coarse = [&, largest = sizes_after(0).largest()](Span span) FOREBAY_REQUIRES(pages.mutex) {
    return std::any_of(pages.runs().find(span.begin), pages.runs().lower_bound(span.end),
                       [&](const auto& each) { return each.second.bytes > largest; });
  };
  // Handles that do not fit the hole, are too large or are of another kind are released, and new ones are
  // created instead.
  const PageKind kind = request.heap->pages;
  std::size_t moved = 0;
  for (IdleRuns::Run& run : idle.runs) {
    const bool same_kind = kind == PageKind::device && run.heap->pages == kind;
    if (same_kind && moved + run.block->bytes <= hole.bytes() && !(fragmented && is_coarse(run.span()))) {
      moved += run.block->bytes;
    } else {
      pages.unmap(run.span());
      run.gone = true;
    }
  }

  std::size_t created = wanted - std::min(wanted, moved);
  const HandleSizes sizes = sizes_after(created);
  if (!request.shortage.small && moves != Moves::all && !settings.release_threshold && !request.heap->tag) {
    created =
        std::min({sizes.round(created), align_down(pages.headroom(), page_bytes), hole.bytes() - moved});
  }

  const Address start = std::min(growth.fresh.begin, hole.end - (moved + created));
  const bool large = request.charged >= large_block_bytes;
  std::vector<PageHandle> handles = sizes.cut({start + moved, start + moved + created}, growth.block);
  for (PageHandle& each : handles) each = {.bytes = each.bytes, .for_large_block = large, .kind = kind};
  Arena& arena = request.heap->arena_of(request.shortage.kind(settings.traits));
  {
    const Locked guard{storage_.lock};
    arena.prepare(ready_list);
  }
  if (created != 0 && !pages.map(start + moved, handles)) return Supplied::device_full;

  Span filled{start + moved, start + moved + created};
  const auto commit = [&]() FOREBAY_REQUIRES(pages.mutex) {
    if (filled.bytes() == 0) return;
    request.heap->poison(filled.begin, filled.bytes());
    const Locked guard{storage_.lock};
    Region& region = *storage_.regions.find(filled.begin);
    policy_.note_growth(filled.bytes(), moved, filled.begin < region.used_end());
    storage_.regions.extend_use(region, filled.end);
    arena.release(arena.cut(growth.hole, filled), {});
  };
  try {
    for (IdleRuns::Run& run : idle.runs) {
      if (run.gone) continue;
      pages.move(run.span(), filled.begin - run.block->bytes, large);
      run.gone = true;
      filled.begin -= run.block->bytes;
    }
  } catch (...) {
    commit();
    throw;
  }
  commit();
  return Supplied::yes;
}

Supplied Supply::fill_from_host(const Request& request, const Growth& growth) {
  Heap& heap = *request.heap;
  if (growth.fresh.bytes() > pages.headroom_for(heap.pages)) return Supplied::at_limit;
  // Sized as for a large pool, so that there are few handles.
  const HandleSizes sizes{storage_.settings, SIZE_MAX, storage_.settings.capacity, 0};
  std::vector<PageHandle> handles = sizes.cut(growth.fresh, growth.block);
  for (PageHandle& each : handles) each.kind = heap.pages;
  Arena& arena = heap.arena_of(request.shortage.kind(heap.traits));
  {
    const Locked guard{storage_.lock};
    arena.prepare(ready_list);
  }
  if (!pages.map(growth.fresh.begin, handles)) return Supplied::device_full;
  heap.poison(growth.fresh.begin, growth.fresh.bytes());
  if (heap.pages == PageKind::spilled) report_spilled();
  const Locked guard{storage_.lock};
  storage_.regions.extend_use(*storage_.regions.find(growth.fresh.begin), growth.fresh.end);
  arena.release(arena.cut(growth.hole, growth.fresh), {});
  return Supplied::yes;
}

void Supply::release_host_pages(bool only_spilled) {
  const std::size_t spilled = pages.spilled_bytes();
  if (spilled == 0 && pages.host_bytes() == 0) return;
  constexpr auto is_spilled = +[](PageKind kind) noexcept { return kind == PageKind::spilled; };
  unmap_idle(SIZE_MAX, Donors::any, only_spilled ? is_spilled : is_on_host);
  if (pages.spilled_bytes() != spilled) report_spilled();
}

void Supply::report_spilled() {
  const Locked guard{storage_.lock};
  if (storage_.observer) storage_.observer->on_elastic("spilled", pages.spilled_bytes(), {});
}

std::size_t Supply::unmap_idle(std::size_t bytes, Donors donors, bool (*of_kind)(PageKind)) {
  IdleRuns idle{storage_, donors};
  {
    const Locked guard{storage_.lock};
    idle.take(pages.runs(), bytes, {}, SIZE_MAX, of_kind);
  }
  for (IdleRuns::Run& run : idle.runs) {
    pages.unmap(run.span());
    run.gone = true;
  }
  return idle.bytes;
}

bool Supply::reserve(const Request& request) {
  // Empty reservations are released first, so that they cannot exhaust the virtual address space.
  release_unused_reservations();
  const Need& need = request.shortage.need;
  const RegionKind kind = request.shortage.kind(request.heap->traits);
  // The main reservation lasts as long as the pool, so a request that is too large for it gets a separate
  // one.
  const bool main = request.heap == &storage_.heap && storage_.regions.main(kind) == nullptr;
  const std::size_t needed =
      align_up(need.bytes + (need.alignment > page_bytes ? need.alignment : 0), page_bytes);
  std::size_t most = request.shortage.small ? largest_slab_reservation : SIZE_MAX;
  if (const Locked guard{storage_.lock};
      (request.heap->exclusive || request.heap->group) && request.heap->arena_of(kind).empty())
    most = std::max(first_exclusive_reservation, 16 * needed) / (request.shortage.small ? 16 : 1);
  const Span span = pages.reserve(main ? page_bytes : needed, most);
  if (span.bytes() == 0) return false;
  try {
    const Locked guard{storage_.lock};
    request.heap->arena_of(kind).release_as_hole(storage_.add_region(*request.heap, kind, span, true));
  } catch (...) {
    pages.unreserve(span);
    throw;
  }
  return true;
}

void Supply::release_unused_reservations() {
  std::vector<std::unique_ptr<Region>> unused;
  {
    const Locked guard{storage_.lock};
    const Regions::ByBase& all = storage_.regions.all();
    for (auto next = all.begin(); next != all.end();) {
      const Region& region = *next++->second;
      if (&region == storage_.regions.main(region.kind())) continue;
      Block* const whole =
          region.heap().arena_of(region.kind()).holes().find(region.bytes(), [&](const Block* hole) {
            return hole->address == region.base();
          });
      if (whole == nullptr) continue;
      unused.reserve(unused.size() + all.size());
      unused.push_back(storage_.remove_region(whole));
    }
  }
  if (!unused.empty()) rcu_synchronize();
  for (const auto& region : unused) pages.unreserve(region->span());
}

}  // namespace forebay::detail
