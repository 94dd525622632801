#include <algorithm>

#include "base/fail.hpp"
#include "pool/supply.hpp"

namespace forebay::detail {
namespace {

constexpr std::size_t own_segment_from = 16 * mib;
// Smaller requests share segments of this size. On the recorded traces 16 MiB holds 2% more, and 64 no less.
constexpr std::size_t shared_segment_bytes = 32 * mib;
// Four streams, each with a nearly empty page of slabs and another of blocks, would spend this much.
constexpr std::size_t scarce_headroom = 16 * mib;

class SegmentSupply final : public Supply {
 public:
  SegmentSupply(Storage& storage, MemorySource& source, std::size_t limit, CallCounter& calls) noexcept
      : Supply{storage, source, limit, calls}, largest_{source.abilities().largest_allocation} {}

  Supplied grow(RegionKind kind, const Need& need, bool pressure) override {
    bool shares = kind == RegionKind::blocks && need.bytes < own_segment_from;
    {
      const std::lock_guard guard{storage_.lock};
      if (storage_.arena_of(kind).can_take(need)) return Supplied::yes;
      shares = shares && !is_newcomer(need.lane);
    }
    const bool own_size = kind == RegionKind::single_block || cannot_spare_a_page(need.bytes);
    const std::size_t least = own_size ? need.bytes : segment_for(need.bytes);
    if (shares && !own_size) {
      // A small limit or device is not spent on one segment, which a single live block would pin.
      const std::size_t shared =
          align_down(std::min({shared_segment_bytes, limit_ / 8, largest_ / 8}), page_bytes);
      if (shared > least && shared <= headroom() && add(kind, shared, need.alignment)) return Supplied::yes;
    }
    if (least > limit_) return Supplied::at_limit;
    if (pressure && least > headroom()) shrink(least - headroom());
    if (least > headroom()) return Supplied::at_limit;
    while (!add(kind, least, need.alignment)) {
      if (!pressure || shrink(least) == 0) return Supplied::device_full;
    }
    return Supplied::yes;
  }

  std::size_t shrink(std::size_t bytes) override {
    std::size_t released = 0;
    for (const RegionKind kind : {RegionKind::blocks, RegionKind::slabs}) {
      if (released < bytes) released += release_idle(storage_.arena_of(kind), bytes - released);
    }
    return released;
  }

 private:
  /// Where each stream needs segments of its own, one that joins others starts small: most want little.
  [[nodiscard]] bool is_newcomer(LaneId lane) const {
    if (!storage_.traits.bound || storage_.blocks.free_bytes(lane) != 0) return false;
    bool others = false;
    storage_.blocks.for_each_lane(
        [&](LaneId each, const FreeLists& lists) { others |= each != ready_lane && lists.count() != 0; });
    return others;
  }

  /// Where each stream needs segments of its own: on a small device, or for a small request near the limit.
  [[nodiscard]] bool cannot_spare_a_page(std::size_t bytes) const noexcept {
    return storage_.traits.bound &&
           (largest_ < scarce_headroom || (headroom() < scarce_headroom && bytes < page_bytes / 2));
  }

  [[nodiscard]] std::size_t segment_for(std::size_t bytes) const noexcept {
    return std::max(bytes,
                    std::min(align_up(bytes, page_bytes), align_down(largest_, storage_.traits.alignment)));
  }

  bool add(RegionKind kind, std::size_t bytes, std::size_t alignment) {
    if (kind != RegionKind::single_block) alignment = std::max(alignment, slab_alignment);
    void* const base = driver().allocate(bytes, alignment);
    if (base == nullptr) return false;
    try {
      const std::lock_guard guard{storage_.lock};
      enter(kind, address_of(base), bytes);
      storage_.add_reserved(bytes);
    } catch (...) {
      succeeds_with_retries([&] { driver().release(base, bytes); });
      throw;
    }
    return true;
  }

  void enter(RegionKind kind, Address base, std::size_t bytes) {
    Block* const whole = storage_.add_region(kind, base, bytes, false);
    storage_.poison(base, bytes);
    storage_.arena_of(kind).release(whole, {});
  }

  // The addresses are disclaimed first: once the driver has them, another pool may be given them.
  std::size_t release_idle(Arena& arena, std::size_t bytes) {
    std::vector<std::unique_ptr<Region>> idle;
    {
      const std::lock_guard guard{storage_.lock};
      const std::vector<Block*> taken = arena.take_idle_regions(bytes);
      make_room_for(taken, arena, idle);
      for (Block* whole : taken) {
        idle.push_back(storage_.regions.remove(*storage_.regions.find(whole->address)));
        arena.remove_region(whole);
      }
    }
    if (idle.empty()) return 0;
    wait_for_readers();
    std::size_t released = 0;
    try {
      for (; !idle.empty(); idle.pop_back()) {
        give_back(*idle.back());
        released += idle.back()->bytes();
        const std::lock_guard guard{storage_.lock};
        storage_.remove_reserved(idle.back()->bytes());
      }
    } catch (...) {
      const std::lock_guard guard{storage_.lock};
      for (const auto& kept : idle) enter(kept->kind(), kept->base(), kept->bytes());
      throw;
    }
    return released;
  }

  void give_back(const Region& region) {
    storage_.unpoison(region.base(), region.bytes());
    driver().release(pointer_to(region.base()), region.bytes());
  }

  void release_region(const Region& region) noexcept override {
    succeeds_with_retries([&] { give_back(region); });
  }

  const std::size_t largest_;
};

}  // namespace

std::unique_ptr<Supply> make_segment_supply(Storage& storage, MemorySource& source, std::size_t limit,
                                            CallCounter& calls) {
  return std::make_unique<SegmentSupply>(storage, source, limit, calls);
}

}  // namespace forebay::detail
