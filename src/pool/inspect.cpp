// A pool's counters and listings.
#include <algorithm>
#include <map>
#include <mutex>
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

std::size_t bytes_of_pages_in_use(const Region& region) {
  std::size_t bytes = 0;
  Address counted = 0;
  for_each_live(region, [&](Span span, std::size_t /*requested*/, LabelId /*label*/, BlockFlags /*flags*/) {
    const Address begin = std::max(counted, align_down(span.begin, page_bytes));
    counted = align_up(span.end, page_bytes);
    bytes += counted - begin;
  });
  return bytes;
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
  const std::lock_guard guard{storage_.lock};
  const Usage usage = caches_.total_usage();
  std::size_t metadata = sizeof(PoolState) + storage_.blocks.metadata_bytes() +
                         storage_.slab_space.metadata_bytes() + storage_.slabs.metadata_bytes() +
                         storage_.regions.metadata_bytes() + backlog_.metadata_bytes() +
                         caches_.all().size() * sizeof(ThreadCache);
  // A node, a bucket and one use for each.
  metadata += uses_.size() * (sizeof(decltype(uses_)::value_type) + 2 * sizeof(void*) + sizeof(Uses::Use));
  return {.in_use_bytes = static_cast<std::uint64_t>(usage.bytes),
          .in_use_blocks = static_cast<std::uint64_t>(usage.blocks),
          .reserved_bytes = storage_.reserved_bytes,
          .reserved_blocks =
              storage_.blocks.block_count() + storage_.slabs.slot_count() + storage_.slab_space.free_blocks(),
          .locked_bytes = locked_bytes_,
          .locked_blocks = locked_blocks_,
          .peak_in_use_bytes = static_cast<std::uint64_t>(usage.peak_bytes),
          .peak_reserved_bytes = storage_.peak_reserved_bytes,
          .driver_calls = driver_calls_,
          .metadata_bytes = metadata};
}

void PoolState::reset_peaks() {
  caches_.while_stopped([&] {
    caches_.reset_peak();
    storage_.peak_reserved_bytes = storage_.reserved_bytes;
  });
}

std::vector<BlockInfo> PoolState::blocks() {
  std::vector<BlockInfo> found;
  const std::lock_guard guard{storage_.lock};
  for (const auto& [base, region] : storage_.regions.all()) {
    for_each_live(*region, [&](Span span, std::size_t requested, LabelId label, BlockFlags flags) {
      found.push_back({pointer_to(span.begin + region->front_guard(flags)), requested, label_text(label),
                       Device{device_}, settings_.memory, (flags & locked_flag) != 0});
    });
  }
  return found;
}

PoolContents PoolState::contents() {
  const std::lock_guard guard{storage_.lock};
  return contents_under_lock();
}

PoolContents PoolState::contents_under_lock() {
  std::map<Address, Address> holes;
  for (Arena* arena : {&storage_.slab_space, &storage_.blocks}) {
    arena->holes().for_each([&](const Block* hole) { holes[hole->address] = hole->end(); });
  }
  PoolContents contents{.blocks = {}, .segments = {}, .reserved_bytes = storage_.reserved_bytes};
  for (const auto& [base, region] : storage_.regions.all()) {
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

std::size_t PoolState::reclaimable_bytes() {
  const std::lock_guard guard{storage_.lock};
  std::size_t bytes = storage_.reserved_bytes;
  if (closed_) return bytes;
  for (const auto& [base, region] : storage_.regions.all()) {
    const std::size_t occupied = bytes_of_pages_in_use(*region);
    bytes -= storage_.traits.paged || occupied == 0 ? occupied : region->bytes();
  }
  return bytes;
}

std::vector<LabelTotal> PoolState::labels() {
  // With no list of blocks: this runs when memory is short.
  LabelTally tally;
  const std::lock_guard guard{storage_.lock};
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
  device_.require_driver("validate a pool");
  const std::lock_guard supplying{supply_->mutex};
  caches_.while_stopped([&] {
    const Usage usage = caches_.total_usage();
    std::vector<Freed> delayed;
    delayed.reserve(delayed_.size());
    for (const auto& entry : delayed_) delayed.push_back(entry.second.freed);
    validate_pool(storage_, backlog_, caches_.all(), delayed,
                  {.bytes = static_cast<std::size_t>(usage.bytes),
                   .blocks = static_cast<std::size_t>(usage.blocks),
                   .locked_bytes = locked_bytes_,
                   .locked_blocks = locked_blocks_,
                   .shared_blocks = uses_.size()},
                  settings_.limit.value_or(SIZE_MAX));
  });
}

}  // namespace forebay::detail
