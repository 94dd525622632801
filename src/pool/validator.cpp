#include "pool/validator.hpp"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.hpp"

namespace forebay::detail {
namespace {

void require(bool holds, std::string_view invariant, Address address = 0) {
  if (holds) return;
  fail(ErrorCode::internal, "a pool's metadata is broken: it is not true that {} (at {:#x})", invariant,
       address);
}

/// Gathers every block from the lists and tables that should hold it, then checks that they tile the regions.
class Validator {
 public:
  explicit Validator(const Storage& storage) noexcept : storage_{storage} {}

  void add_free_slots(SizeClass size_class, const SlotList& list) {
    std::size_t count = 0;
    for (const Slot* each = list.head; each != nullptr && count <= list.count; each = each->next, ++count) {
      add_free_slot(size_class, each);
    }
    require(count == list.count, "a list of slots has the length that it records");
  }

  void add_unlisted(const Freed& freed) {
    if (freed.block != nullptr) {
      blocks_.push_back(freed.block);
      unlisted_.insert(freed.block);
    } else {
      add_free_slot(freed.small.size_class, freed.small.slot);
    }
  }

  void add_heap(const Heap& heap) {
    add_lists(heap.blocks, heap.pending_frees);
    add_lists(heap.slab_space, heap.pending_frees);
    heap.pending_frees.for_each_batch(
        [&](SizeClass size_class, const SlotList& list) { add_free_slots(size_class, list); });
    heap.pending_frees.for_each_unlisted([&](const Freed& freed) { add_unlisted(freed); });
  }

  void check_count(const Heap& heap) {
    require(heap.in_use_bytes == in_heap_[&heap], "each other heap's count of bytes in use is exact");
  }

  void run(const PageTable::Runs& runs, std::size_t reserved, const Usage& usage, const SharedUses& uses) {
    for (const auto& [base, region] : storage_.regions.all()) {
      const std::size_t before = live_.bytes;
      add_live(*region);
      in_heap_[&region->heap()] += live_.bytes - before;
    }
    require(std::all_of(free_slots_.begin(), free_slots_.end(),
                        [](const auto& each) { return each.second == 1; }),
            "a free slot is in one list");
    require(free_slots_.size() == slots_not_live_, "every free slot is in a list");
    check_tiling(runs, reserved);
    require(std::cmp_equal(live_.bytes, usage.bytes) && std::cmp_equal(live_.blocks, usage.blocks),
            "the in-use counters are exact");
    require(live_.locked_bytes == uses.locked_bytes && live_.locked_blocks == uses.locked_blocks,
            "the locked counters are exact");
    require(live_.shared_blocks == uses.blocks(), "uses are kept for the shared blocks alone");
  }

 private:
  void add_free_slot(SizeClass size_class, const Slot* slot) {
    const Address address = slot->address();
    require(SlotWord{address}.flags() == 0, "a listed slot is not live");
    const Region* const region = storage_.regions.find(address);
    const SlotRef ref = region != nullptr && region->holds_slabs() ? region->slot_at(address) : SlotRef{};
    require(ref.slot == slot && ref.offset == 0 && ref.size_class == size_class,
            "a listed slot holds its own address, in a list of its class", address);
    ++free_slots_[slot];
  }

  void add_list(const FreeLists& lists, Block::State state, StreamListId stream_list) {
    std::size_t bytes = 0;
    std::size_t count = 0;
    lists.for_each([&](const Block* each) {
      require(each->state == state && each->flags == 0, "a listed block has its list's state", each->address);
      require(state == Block::State::hole || each->stream_list == stream_list,
              "a free block is in its stream's list", each->address);
      require(each->bin == FreeLists::bin_of(each->bytes), "a listed block is in its size's list",
              each->address);
      require(each->next == nullptr || each->next->previous == each, "a list links both ways", each->address);
      bytes += each->bytes;
      ++count;
      blocks_.push_back(each);
    });
    require(bytes == lists.bytes() && count == lists.count(), "a free list's totals are exact");
  }

  void add_lists(const Arena& arena, const PendingFrees& pending_frees) {
    add_list(arena.holes(), Block::State::hole, ready_list);
    arena.for_each_stream_list([&](StreamListId stream_list, const FreeLists& lists) {
      add_list(lists, Block::State::free, stream_list);
      if (stream_list == ready_list) return;
      lists.for_each([&](const Block* each) {
        const bool stays = arena.rules().stream_bound && !each->is_whole_region();
        require(stays || pending_frees.will_retire(stream_list, each->sequence),
                "a pending block will be retired", each->address);
      });
    });
  }

  void count_live(BlockFlags flags, std::size_t requested, std::size_t charged, std::size_t room,
                  Address address) {
    require((flags & live_flag) != 0, "a block in a table is live", address);
    require((flags & freed_flag) == 0 || (flags & (locked_flag | shared_flag)) != 0,
            "only a lock or an importer delays a free", address);
    require(requested != 0 && requested <= charged && charged <= room, "a block has room for its request",
            address);
    require(address % storage_.settings.traits.alignment == 0, "a block is aligned", address);
    const bool locked = (flags & locked_flag) != 0;
    live_.bytes += charged;
    live_.blocks += 1;
    live_.locked_bytes += locked ? charged : 0;
    live_.locked_blocks += locked ? 1 : 0;
    live_.shared_blocks += (flags & shared_flag) != 0 ? 1 : 0;
  }

  void add_slab(Slab& slab, const Slabs& slabs) {
    const ClassInfo& info = class_info[slab.size_class];
    blocks_.push_back(slab.block);
    require(slab.block->bytes == slab_bytes, "a slab has 64 KiB", slab.block->address);
    require(slabs.lists(slab) == (slab.free.count != 0), "the slabs with room are listed",
            slab.block->address);
    add_free_slots(slab.size_class, slab.free);
    for (std::size_t index = 0; index < info.slots; ++index) {
      const SlotWord word{slab.slots()[index].word.load()};
      if (word.flags() == 0) {
        ++slots_not_live_;
      } else {
        count_live(word.flags(), word.requested(), word.charged(), info.bytes,
                   slab.block->address + index * info.bytes);
      }
    }
  }

  void add_live(const Region& region) {
    if (region.holds_slabs()) {
      region.for_each<Slab>([&](Slab& slab) { add_slab(slab, region.heap().slabs); });
      return;
    }
    region.for_each<Block>([&](const Block& each) {
      if (each.flags == 0 && unlisted_.contains(&each)) return;
      blocks_.push_back(&each);
      count_live(each.flags, each.requested, each.charged, each.bytes, each.address);
      require(each.state == Block::State::taken, "a live block is in no list", each.address);
      require(region.block_from(each.address + each.requested - 1) == &each,
              "a block is found from its last byte", each.address);
    });
  }

  static void check_neighbours(const Block* before, const Block* block) {
    require(block->before == before && (before == nullptr || before->after == block),
            "neighbours link both ways", block->address);
    if (block->state == Block::State::hole) {
      require(block->address % page_bytes == 0 && block->bytes % page_bytes == 0, "a hole is whole pages",
              block->address);
    }
    if (before == nullptr || before->state != block->state) return;
    require(block->state != Block::State::hole, "neighbouring holes are coalesced", block->address);
    require(!is_free(block) || block->stream_list != ready_list || before->stream_list != ready_list,
            "ready neighbours are coalesced", block->address);
  }

  void check_tiling(const PageTable::Runs& runs, std::size_t reserved) {
    std::sort(blocks_.begin(), blocks_.end(),
              [](const Block* a, const Block* b) { return a->address < b->address; });
    auto next = blocks_.begin();
    auto run = runs.begin();
    std::size_t mapped = 0;
    std::size_t in_segments = 0;
    for (const auto& [base, region] : storage_.regions.all()) {
      const Block* before = nullptr;
      Address at = base;
      in_segments += region->paged ? 0 : region->bytes();
      // A group that is falling asleep or waking has any of its handles.
      const bool awake = region->heap().awake();
      for (; !awake && run != runs.end() && region->contains(run->first); ++run) mapped += run->second.bytes;
      for (; at < base + region->bytes(); at = before->end(), ++next) {
        require(next != blocks_.end() && (*next)->address == at, "each byte is in exactly one block", at);
        check_neighbours(before, *next);
        before = *next;
        if (before->state == Block::State::hole || !awake) continue;
        mapped += before->bytes;
        for (Address backed = at; region->paged && backed < before->end();) {
          require(run != runs.end() && run->first <= backed, "a handle is behind every block", backed);
          backed = run->first + run->second.bytes;
          if (backed <= before->end()) ++run;
        }
      }
      require(at == base + region->bytes() && before != nullptr && before->after == nullptr,
              "blocks end with their region", at);
    }
    require(next == blocks_.end(), "every block is in a region");
    require(mapped == reserved, "reserved_bytes is exact");
    for (const auto& entry : runs) mapped -= entry.second.bytes;
    require(mapped == in_segments, "no handle is behind a hole");
  }

  const Storage& storage_;
  std::vector<const Block*> blocks_;
  std::unordered_set<const Block*> unlisted_;
  std::unordered_map<const Slot*, int> free_slots_;
  std::unordered_map<const Heap*, std::size_t> in_heap_;
  std::size_t slots_not_live_{};
  struct {
    std::size_t bytes, blocks, locked_bytes, locked_blocks, shared_blocks;
  } live_{};
};

}  // namespace

void validate_pool(Storage& storage, const PageTable& pages, const SharedUses& uses,
                   const std::vector<Freed>& delayed) {
  require(pages.reserved_bytes() <= pages.own_limit(), "reserved bytes are within the limit");
  Validator validator{storage};
  for (const auto& cache : storage.caches.all()) {
    cache->for_each_list(
        [&](SizeClass size_class, const SlotList& list) { validator.add_free_slots(size_class, list); });
  }
  for (const Freed& each : delayed) validator.add_unlisted(each);
  storage.for_each_heap([&](const Heap& each) { validator.add_heap(each); });
  validator.run(pages.runs(), pages.reserved_bytes() + pages.spilled_bytes() + pages.host_bytes(),
                storage.caches.total_usage(), uses);
  for (const Heap& each : storage.other_heaps) validator.check_count(each);
}

}  // namespace forebay::detail
