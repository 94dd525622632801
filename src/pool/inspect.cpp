// A pool's counters and listings.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "pool/pool_state.hpp"
#include "pool/validator.hpp"

namespace forebay::detail {
namespace {

/// Calls `visit(span, requested, label, flags)` for each live block, by address. It needs the pool's lock.
template <class Visit>
void for_each_live(const Region& region, const Visit& visit) {
  if (!region.holds_slabs()) {
    region.for_each<Block>([&](const Block& each) {
      if (each.flags != 0) visit(Span{each.address, each.end()}, each.requested, each.label, each.flags);
    });
    return;
  }
  region.for_each<Slab>([&](Slab& slab) {
    const ClassInfo& info = class_info[slab.size_class];
    for (std::size_t index = 0; index < info.slots; ++index) {
      const SlotWord word{slab.slots()[index].word.load(std::memory_order_acquire)};
      const Address base = slab.block->address + index * info.bytes;
      if (word.flags() != 0)
        visit(Span{base, base + info.bytes}, word.requested(), word.label(), word.flags());
    }
  });
}

class LabelTally {
 public:
  /// The label is interned, so its address names it.
  void add(std::string_view label, std::size_t bytes) {
    LabelTotal& total = by_label_[label.data()];
    total = {label, total.bytes + bytes, total.blocks + 1};
  }

  [[nodiscard]] std::vector<LabelTotal> largest_first() const {
    std::vector<LabelTotal> totals;
    totals.reserve(by_label_.size());
    for (const auto& entry : by_label_) totals.push_back(entry.second);
    std::sort(totals.begin(), totals.end(), [](const LabelTotal& a, const LabelTotal& b) {
      return a.bytes != b.bytes ? a.bytes > b.bytes : a.label < b.label;
    });
    return totals;
  }

 private:
  std::unordered_map<const char*, LabelTotal> by_label_;
};

}  // namespace

PoolStats PoolState::stats() {
  const Locked guard{storage_.lock};
  const Usage usage = storage_.caches.total_usage();
  PoolStats stats{.in_use_bytes = static_cast<std::uint64_t>(usage.bytes),
                  .in_use_blocks = static_cast<std::uint64_t>(usage.blocks),
                  .reserved_bytes = supply_.pages.reserved_bytes(),
                  .locked_bytes = uses_.locked_bytes,
                  .locked_blocks = uses_.locked_blocks,
                  .peak_in_use_bytes = static_cast<std::uint64_t>(usage.peak_bytes),
                  .peak_reserved_bytes = supply_.pages.peak_bytes(),
                  .driver_calls = storage_.driver_calls,
                  .metadata_bytes = sizeof(PoolState) + storage_.regions.metadata_bytes() +
                                    supply_.pages.metadata_bytes() + uses_.metadata_bytes() +
                                    storage_.caches.all().size() * sizeof(ThreadCache) +
                                    storage_.other_heaps.size() * sizeof(Heap)};
  storage_.for_each_heap([&](const Heap& each) {
    stats.reserved_blocks +=
        each.blocks.block_count() + each.slabs.slot_count() + each.slab_space.free_blocks();
    stats.metadata_bytes += each.blocks.metadata_bytes() + each.slab_space.metadata_bytes() +
                            each.slabs.metadata_bytes() + each.pending_frees.metadata_bytes();
  });
  return stats;
}

ElasticStats PoolState::elastic_stats() {
  const PageTable& pages = supply_.pages;
  const Locked guard{storage_.lock};
  ElasticStats stats{.spilled_bytes = pages.spilled_bytes(),
                     .peak_spilled_bytes = pages.peak_spilled_bytes(),
                     .spills = spill_.count(),
                     .host_bytes = pages.host_bytes(),
                     .kept_bytes = kept_bytes,
                     .exported_blocks = exports_.size()};
  for (const Heap& each : storage_.other_heaps) stats.sleeping_bytes += each.awake() ? 0 : each.in_use_bytes;
  return stats;
}

void PoolState::reset_peaks() {
  const StoppedCaches stopped{storage_.caches, storage_.lock};
  storage_.caches.reset_peak();
  supply_.pages.reset_peak();
}

std::vector<BlockInfo> PoolState::blocks() {
  std::vector<BlockInfo> found;
  const Locked guard{storage_.lock};
  for (const auto& [base, region] : storage_.regions.all()) {
    for_each_live(*region, [&](Span span, std::size_t requested, LabelId label, BlockFlags flags) {
      found.push_back({pointer_to(span.begin + region->front_guard(flags)), requested, label_text(label),
                       Device{device()}, settings().memory, (flags & locked_flag) != 0});
    });
  }
  return found;
}

PoolContents PoolState::contents(const Heap* heap) {
  const Locked guard{storage_.lock};
  return contents_under_lock(heap);
}

PoolContents PoolState::contents_under_lock(const Heap* heap) {
  std::map<Address, Address> holes;
  storage_.for_each_heap([&](const Heap& each) {
    for (const Arena* arena : {&each.slab_space, &each.blocks}) {
      arena->holes().for_each([&](const Block* hole) { holes[hole->address] = hole->end(); });
    }
  });
  PoolContents contents{.blocks = {}, .segments = {}, .reserved_bytes = supply_.pages.reserved_bytes()};
  for (const auto& [base, region] : storage_.regions.all()) {
    if (heap != nullptr && &region->heap() != heap) continue;
    for_each_live(*region, [&](Span span, std::size_t requested, LabelId label, BlockFlags flags) {
      contents.blocks.push_back({span.begin + region->front_guard(flags), requested, label});
    });
    const Address end = base + region->bytes();
    Address backed = base;
    for (auto hole = holes.lower_bound(base); hole != holes.end() && hole->first < end; ++hole) {
      if (hole->first != backed) contents.segments.push_back({backed, hole->first});
      backed = hole->second;
    }
    if (backed != end) contents.segments.push_back({backed, end});
  }
  return contents;
}

std::size_t PoolState::idle_bytes() {
  const auto in_use = static_cast<std::size_t>(storage_.usage().bytes);
  const std::size_t reserved = supply_.pages.reserved_bytes();
  return reserved - std::min(in_use, reserved);
}

PoolState::Reclaimable PoolState::reclaimable() {
  const Locked supplying{supply_.pages.mutex};
  const Locked guard{storage_.lock};
  const PageTable::Runs& runs = supply_.pages.runs();
  std::size_t bytes = supply_.pages.reserved_bytes();
  if (storage_.closed) return {bytes, 0};
  for (const auto& entry : storage_.regions.all()) {
    const Region& region = *entry.second;
    if (is_on_host(region.heap().pages)) continue;
    Address counted = 0;
    const auto occupy = [&](Span span, auto... /*rest*/) {
      if (!region.paged) bytes -= std::exchange(counted, 1) == 0 ? region.bytes() : 0;
      auto run = runs.upper_bound(span.begin);
      if (run != runs.begin()) --run;
      for (; run != runs.end() && run->first < span.end; ++run) {
        if (run->first < std::max(counted, region.base())) continue;
        bytes -= run->second.bytes;
        counted = run->first + 1;
      }
    };
    region.heap().pinned || !region.heap().awake() ? occupy(region.span()) : for_each_live(region, occupy);
  }
  return {bytes, supply_.pages.reserved_bytes() - bytes};
}

std::vector<LabelTotal> PoolState::labels() {
  // This builds no list of blocks, since it runs when memory is short.
  LabelTally tally;
  const Locked guard{storage_.lock};
  for (const auto& [base, region] : storage_.regions.all()) {
    for_each_live(*region, [&](Span /*span*/, std::size_t requested, LabelId label, BlockFlags /*flags*/) {
      tally.add(label_text(label), requested);
    });
  }
  return tally.largest_first();
}

std::vector<LabelTotal> total_by_label(const std::vector<BlockInfo>& blocks) {
  LabelTally tally;
  for (const BlockInfo& each : blocks) tally.add(each.label, each.bytes);
  return tally.largest_first();
}

void PoolState::validate() {
  device().require_driver("validate a pool");
  const Locked supplying{supply_.pages.mutex};
  const StoppedCaches stopped{storage_.caches, storage_.lock};
  validate_pool(storage_, supply_.pages, uses_, checking_ ? checking_->delayed() : std::vector<Freed>{});
}

}  // namespace forebay::detail
