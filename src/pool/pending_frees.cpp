#include "pool/pending_frees.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace forebay::detail {
namespace {

constexpr std::uint64_t class_bit(SizeClass size_class) noexcept {
  return std::uint64_t{1} << size_class;
}

}  // namespace

PendingFrees::StreamList& PendingFrees::activate(Timeline& timeline) {
  const StreamListId id = timeline.index();
  has_had_several_streams_ |= !stream_lists_.empty() && id != stream_lists_.size() - 1;
  if (id >= stream_lists_.size()) stream_lists_.resize(id + std::size_t{1});
  active_.push_back(id);
  stream_lists_[id].timeline = &timeline;
  stream_lists_[id].active = true;
  return stream_lists_[id];
}

void PendingFrees::release_slots(SizeClass size_class, SlotList slots, Mark mark) {
  if (slots.count == 0) return;
  const ClassInfo& info = class_info[size_class];
  if (mark.done()) {
    for (const Slot* each = slots.head; arenas_.traits.poisoned && each != nullptr; each = each->next) {
      arenas_.poison(each->address(), info.bytes);
    }
    arenas_.slabs.put(slots);
    return;
  }
  StreamList& stream_list = note(*mark.timeline, mark.sequence);
  if (!stream_list.batches) stream_list.batches = std::make_unique<Batches>();
  std::vector<Batch>& batches = (*stream_list.batches)[size_class];
  const std::size_t bytes = std::size_t{slots.count} * info.bytes;
  // Batches with no event between them will complete together, so they are joined.
  if (!batches.empty() && batches.back().slots.count + slots.count <= info.cache_limit / 2 &&
      std::min(batches.back().sequence, mark.sequence) > mark.timeline->closed()) {
    while (slots.count != 0) batches.back().slots.push(slots.pop());
    batches.back().sequence = std::max(batches.back().sequence, mark.sequence);
  } else {
    batches.push_back({slots, mark.sequence});
  }
  stream_list.batch_bytes += bytes;
  stream_list.batch_classes |= class_bit(size_class);
}

void PendingFrees::coalesce_pending(Block* block) {
  // What can throw comes first.
  const Placement placement = placement_behind(*block->timeline, block->sequence);
  FreeLists& lists = arenas_.blocks.lists_for(placement.stream_list);
  arenas_.regions.block_table().withdraw(block);
  arenas_.blocks.release_to_stream(lists, block, placement);
}

void PendingFrees::coalesce_medium() {
  quick_lists_.drain_medium([&](Block* each) __attribute__((always_inline)) { coalesce(each); });
}

void PendingFrees::coalesce_all() {
  coalesce_big();
  coalesce_medium();
}

void PendingFrees::prepare(Arena& arena, Timeline& timeline) {
  note(timeline, 0);
  arena.prepare(timeline.index());
}

void PendingFrees::release_stream_bound(Arena& arena, Block* block, Timeline& home, Sequence sequence) {
  prepare(arena, home);
  Block* const merged = arena.release(block, {home.index(), sequence});
  if (!merged->is_whole_region()) return;
  if (merged->sequence > home.completed()) {
    note(home, merged->sequence);
  } else {
    arena.release(arena.cut(merged, {merged->address, merged->end()}), {});
  }
}

void PendingFrees::release(const Freed& freed, Mark mark) {
  if (!arenas_.traits.stream_bound) {
    if (freed.block == nullptr) {
      freed.small.slot->next = nullptr;
      release_slots(freed.small.size_class, {freed.small.slot, 1}, mark);
    } else if (!mark.done()) {
      arenas_.blocks.release(freed.block, placement_behind(*mark.timeline, mark.sequence));
    } else {
      arenas_.poison(freed.block->address, freed.block->bytes);
      arenas_.blocks.release(freed.block, {});
    }
    return;
  }
  Timeline& home = *freed.region->home;
  if (mark.timeline != &home && !mark.done()) {
    release(freed, std::vector{mark});
    return;
  }
  const Sequence sequence = mark.timeline == &home ? mark.sequence : 0;
  if (freed.block != nullptr) {
    release_stream_bound(arenas_.blocks, freed.block, home, sequence);
  } else {
    Slab& slab = *freed.small.slab;
    slab.block->sequence = std::max(slab.block->sequence, sequence);
    arenas_.slabs.put(freed.small.slot, slab);
  }
}

void PendingFrees::release(const Freed& freed, std::vector<Mark> marks) {
  CrossStreamFree waiting{freed, std::move(marks)};
  if (try_release(waiting)) return;
  cross_stream_frees_.push_back(std::move(waiting));
  cross_stream_bytes_like(freed) += freed.bytes();
}

bool PendingFrees::release_with_region(const Freed& freed, Mark mark) {
  if (freed.block == nullptr) return false;
  const Timeline& home = *freed.region->home;
  const auto idle_to_the_edge = [&](Block* Block::* side) {
    const Block* const next = freed.block->*side;
    return next == nullptr || (is_free(next) && next->*side == nullptr && next->sequence <= home.completed());
  };
  if (!idle_to_the_edge(&Block::before) || !idle_to_the_edge(&Block::after)) return false;
  Arena& arena = arenas_.blocks;
  prepare(arena, *mark.timeline);
  Block* const whole = arena.release(freed.block, {home.index()});
  freed.region->home = mark.timeline;
  release_stream_bound(arena, arena.cut(whole, {whole->address, whole->end()}), *mark.timeline,
                       mark.sequence);
  return true;
}

bool PendingFrees::try_release(CrossStreamFree& waiting) {
  std::vector<Mark>& marks = waiting.marks;
  std::erase_if(marks, [](const Mark& each) { return each.done(); });
  const Mark last = marks.empty() ? Mark{}
                                  : *std::max_element(marks.begin(), marks.end(),
                                                      [](Mark a, Mark b) { return a.sequence < b.sequence; });
  const bool one_stream = std::all_of(marks.begin(), marks.end(),
                                      [&](const Mark& each) { return each.timeline == last.timeline; });
  if (one_stream &&
      (marks.empty() || !arenas_.traits.stream_bound || last.timeline == waiting.freed.region->home)) {
    release(waiting.freed, last);
    return true;
  }
  if (one_stream && release_with_region(waiting.freed, last)) return true;
  for (const Mark& each : marks) {
    StreamList& stream_list = note(*each.timeline, each.sequence);
    stream_list.newest_cross_stream = std::max(stream_list.newest_cross_stream, each.sequence);
  }
  return false;
}

void PendingFrees::release_cross_stream_frees() {
  if (!cross_stream_progress_) return;
  auto kept_end = cross_stream_frees_.begin();
  auto each = cross_stream_frees_.begin();
  try {
    for (; each != cross_stream_frees_.end(); ++each) {
      const std::size_t bytes = each->freed.bytes();
      if (try_release(*each)) {
        cross_stream_bytes_like(each->freed) -= bytes;
      } else {
        std::iter_swap(kept_end++, each);
      }
    }
  } catch (...) {
    cross_stream_frees_.erase(kept_end, each);
    throw;
  }
  cross_stream_frees_.erase(kept_end, each);
  cross_stream_progress_ = false;
}

void PendingFrees::release_slab(Block* block, Mark last_free) {
  if (arenas_.traits.stream_bound) {
    release_stream_bound(arenas_.slab_space, block, *last_free.timeline, last_free.sequence);
  } else {
    arenas_.slab_space.release(block, {});
  }
}

void PendingFrees::release_empty_slabs() {
  if (arenas_.pinned) return;
  arenas_.slabs.release_empty([&](Block* block, Mark last_free) { release_slab(block, last_free); });
}

bool PendingFrees::has_batch(StreamListId stream_list, SizeClass size_class) const noexcept {
  return stream_list < stream_lists_.size() &&
         (stream_lists_[stream_list].batch_classes & class_bit(size_class)) != 0;
}

Batch PendingFrees::take_batch(StreamListId stream_list, SizeClass size_class, std::uint32_t most) noexcept {
  if (!has_batch(stream_list, size_class)) return {};
  std::vector<Batch>& batches = (*stream_lists_[stream_list].batches)[size_class];
  const Batch taken{batches.back().slots.split(most), batches.back().sequence};
  if (batches.back().slots.count == 0) batches.pop_back();
  if (batches.empty()) stream_lists_[stream_list].batch_classes &= ~class_bit(size_class);
  stream_lists_[stream_list].batch_bytes -= std::size_t{taken.slots.count} * class_info[size_class].bytes;
  return taken;
}

void PendingFrees::transfer(StreamListId id, Sequence sequence, Mark to) {
  // Computed first, since it may reallocate `stream_lists_`, which must not happen while this list is
  // drained.
  const Placement placement = to.done() ? Placement{} : placement_behind(*to.timeline, to.sequence);
  for (Arena* arena : {&arenas_.blocks, &arenas_.slab_space}) {
    if (placement.stream_list != ready_list && arena->free_bytes(id) != 0)
      arena->prepare(placement.stream_list);
    const auto receive = [&](Block* block) {
      if (placement.stream_list == ready_list) arenas_.poison(block->address, block->bytes);
      arena->release(block, placement);
    };
    arena->drain(id, sequence, std::cref(receive));  // A copy would be allocated.
  }
  StreamList& stream_list = stream_lists_[id];
  for (std::uint64_t classes = stream_list.batch_classes; classes != 0; classes &= classes - 1) {
    const auto size_class = static_cast<SizeClass>(std::countr_zero(classes));
    std::vector<Batch>& batches = (*stream_list.batches)[size_class];
    for (Batch& each : batches) {
      if (each.sequence > sequence) continue;
      release_slots(size_class, each.slots, to);
      stream_list.batch_bytes -=
          std::size_t{std::exchange(each.slots, {}).count} * class_info[size_class].bytes;
    }
    std::erase_if(batches, [](const Batch& each) { return each.slots.count == 0; });
    if (batches.empty()) stream_list.batch_classes &= ~class_bit(size_class);
  }
  cross_stream_progress_ |= stream_list.newest_cross_stream > stream_list.retired;
}

void PendingFrees::retire_list(StreamListId id) {
  const Sequence completed = stream_lists_[id].timeline->completed();
  if (completed <= stream_lists_[id].retired) return;
  transfer(id, completed, {});
  stream_lists_[id].retired = completed;
}

bool PendingFrees::holds_anything(StreamListId id) const noexcept {
  const StreamList& stream_list = stream_lists_[id];
  return stream_list.newest > stream_list.retired &&
         (stream_list.batch_bytes != 0 || stream_list.newest_cross_stream > stream_list.retired ||
          arenas_.blocks.free_bytes(id) != 0 || arenas_.slab_space.free_bytes(id) != 0);
}

void PendingFrees::retire(std::size_t most) {
  coalesce_all();
  const auto end = active_.begin() + static_cast<std::ptrdiff_t>(std::min(most, active_.size()));
  const auto kept_end = std::remove_if(active_.begin(), end, [&](StreamListId id) {
    retire_list(id);
    stream_lists_[id].active = holds_anything(id);
    return !stream_lists_[id].active;
  });
  active_.erase(kept_end, end);
  release_cross_stream_frees();
}

void PendingFrees::retire(const std::vector<Mark>& polled) {
  for (const Mark& each : polled) {
    if (const StreamListId id = each.timeline->index();
        id < stream_lists_.size() && stream_lists_[id].timeline != nullptr)
      retire_list(id);
  }
  release_cross_stream_frees();
}

void PendingFrees::add_next_marks(std::vector<Mark>& marks, std::size_t most, StreamListId skipped) {
  coalesce_all();
  for (std::size_t turns = active_.size(); turns != 0 && marks.size() < most; --turns) {
    const StreamListId id = active_.front();
    StreamList& stream_list = stream_lists_[id];
    if (holds_anything(id)) {
      if (id != skipped && waitable(id)) marks.push_back({stream_list.timeline, stream_list.newest});
      active_.push_back(id);
    } else {
      stream_list.active = false;
    }
    active_.pop_front();
  }
}

void PendingFrees::add_all_marks(std::vector<Mark>& marks) const {
  for (const StreamListId id : active_) {
    if (holds_anything(id)) marks.push_back({stream_lists_[id].timeline, stream_lists_[id].newest});
  }
}

std::size_t PendingFrees::waiting_bytes(const Shortage& shortage, bool host_waits) const {
  std::size_t bytes = shortage.small ? cross_stream_small_bytes_ : cross_stream_large_bytes_;
  for (const StreamListId id : active_) {
    if (id == shortage.need.stream_list ||
        !(host_waits ? waitable(id) : can_donate(*stream_lists_[id].timeline)))
      continue;
    bytes += shortage.small ? stream_lists_[id].batch_bytes + arenas_.slab_space.free_bytes(id)
                            : arenas_.blocks.free_bytes(id);
  }
  return bytes;
}

std::size_t PendingFrees::stranded_bytes() const {
  std::size_t bytes = cross_stream_small_bytes_ + cross_stream_large_bytes_;
  for (const StreamListId id : active_) {
    if (!stream_lists_[id].timeline->is_sealed()) continue;
    bytes +=
        stream_lists_[id].batch_bytes + arenas_.slab_space.free_bytes(id) + arenas_.blocks.free_bytes(id);
  }
  return bytes;
}

Mark PendingFrees::find_donor(const Shortage& shortage) const {
  const StreamListId own = shortage.need.stream_list;
  const auto usable = [&](StreamListId id) {
    return id == ready_list || id == own || can_donate(*stream_lists_[id].timeline);
  };
  const Arena& arena = shortage.small ? arenas_.slab_space : arenas_.blocks;
  for (const StreamListId id : active_) {
    if (id == own || !can_donate(*stream_lists_[id].timeline)) continue;
    const StreamList& stream_list = stream_lists_[id];
    const bool batched = shortage.small && has_batch(id, shortage.size_class);
    if (batched || arena.would_help(id, shortage.need, usable))
      return {stream_list.timeline, stream_list.newest};
  }
  for (const CrossStreamFree& each : cross_stream_frees_) {
    const auto can_wait = [](const Mark& mark) { return can_donate(*mark.timeline); };
    if ((each.freed.block == nullptr) != shortage.small) continue;
    if (!std::all_of(each.marks.begin(), each.marks.end(), can_wait)) continue;
    for (const Mark& mark : each.marks) {
      if (const StreamListId id = mark.timeline->index(); id != own)
        return {mark.timeline, stream_lists_[id].newest};
    }
  }
  return {};
}

void PendingFrees::adopt(Mark from, Mark to) {
  transfer(from.timeline->index(), from.sequence, to);
  if (!cross_stream_progress_) return;
  for (CrossStreamFree& each : cross_stream_frees_) {
    for (Mark& mark : each.marks) {
      if (mark.timeline == from.timeline && mark.sequence <= from.sequence) mark = to;
    }
    std::erase_if(each.marks, [](const Mark& mark) { return mark.done(); });
  }
  release_cross_stream_frees();
}

void PendingFrees::for_each_batch(const std::function<void(SizeClass, const SlotList&)>& visit) const {
  for (const StreamList& stream_list : stream_lists_) {
    for (SizeClass size_class = 0; stream_list.batches && size_class < class_count; ++size_class) {
      for (const Batch& each : (*stream_list.batches)[size_class]) visit(size_class, each.slots);
    }
  }
}

void PendingFrees::for_each_unlisted(const std::function<void(const Freed&)>& visit) const {
  for (const CrossStreamFree& each : cross_stream_frees_) visit(each.freed);
  quick_lists_.for_each([&](Block* each) { visit({nullptr, each, {}}); });
}

void PendingFrees::shrink() noexcept {
  arenas_.blocks.shrink();
  arenas_.slab_space.shrink();
  for (StreamList& stream_list : stream_lists_) {
    if (stream_list.batch_classes == 0) stream_list.batches.reset();
  }
}

std::size_t PendingFrees::metadata_bytes() const noexcept {
  std::size_t bytes = stream_lists_.capacity() * sizeof(StreamList) +
                      cross_stream_frees_.capacity() * sizeof(CrossStreamFree);
  for (const StreamList& stream_list : stream_lists_) {
    if (!stream_list.batches) continue;
    for (const auto& each : *stream_list.batches)
      bytes += sizeof(std::vector<Batch>) + each.capacity() * sizeof(Batch);
  }
  for (const CrossStreamFree& each : cross_stream_frees_) bytes += each.marks.capacity() * sizeof(Mark);
  return bytes;
}

}  // namespace forebay::detail
