#include "pool/arena.hpp"

namespace forebay::detail {

Block* Arena::add_region(Address base, std::size_t bytes) {
  store_.top_up();
  Block* const whole = store_.make();
  whole->address = base;
  whole->bytes = bytes;
  whole->before = whole->after = nullptr;
  whole->state = Block::State::taken;
  return whole;
}

void Arena::remove_region(Block* whole) noexcept {
  FOREBAY_ASSERT(whole->is_whole_region());
  (whole->state == Block::State::hole ? holes_ : lists_of(whole)).remove(whole);
  store_.recycle(whole);
}

FreeLists& Arena::add_stream_list(StreamListId stream_list) {
  if (stream_list >= stream_lists_.size()) stream_lists_.resize(stream_list + std::size_t{1});
  stream_lists_[stream_list] = std::make_unique<FreeLists>();
  return *stream_lists_[stream_list];
}

Arena::Site Arena::find_run(StreamListId seeds, const Need& need,
                            const std::function<bool(StreamListId)>& usable) const {
  Site best;
  std::size_t best_bytes = block_size_bound;
  const FreeLists* const seed_lists = lists(seeds);
  if (seed_lists == nullptr) return best;
  const auto joins = [&](const Block* each) { return is_free(each) && usable(each->stream_list); };
  const auto measure = [&](Block* first) {
    const Block* last = first;
    while (joins(first->before)) {
      first = first->before;
      // Each run is measured once, from its first block of the list `seeds`.
      if (first->stream_list == seeds) return;
    }
    while (joins(last->after)) last = last->after;
    const Address start = align_up(first->address, need.alignment);
    if (start + need.bytes > last->end() || last->end() - first->address >= best_bytes) return;
    best_bytes = last->end() - first->address;
    while (first->end() <= start) first = first->after;
    best = {first, start};
  };
  seed_lists->for_each(measure, need.depth);
  return best;
}

Arena::Site Arena::find_site(const Need& need) const {
  if (rules_.exact) {
    for (const FreeLists* each : {lists(need.stream_list), &ready_}) {
      Block* const block = each != nullptr ? each->exact_fit(need.bytes, need.alignment) : nullptr;
      if (block != nullptr) return {block, block->address};
    }
    return {};
  }
  Block* const best = best_fit(need.bytes, need.stream_list, need.depth);
  if (best != nullptr) {
    for (Block* each : {best, best_fit(need.bytes + need.alignment, need.stream_list, need.depth)}) {
      if (each == nullptr) continue;
      const Address start = align_up(each->address, need.alignment);
      if (start + need.bytes <= each->end()) return {each, start};
    }
  }
  const auto usable = [&](StreamListId stream_list) {
    return stream_list == ready_list || stream_list == need.stream_list;
  };
  // Ready neighbours are always coalesced, so any run of several blocks includes one of this stream's.
  const Site site = need.stream_list != ready_list ? find_run(need.stream_list, need, usable) : Site{};
  return site.first == nullptr && best != nullptr ? find_run(ready_list, need, usable) : site;
}

bool Arena::can_take(const Need& need) const {
  return find_site(need).first != nullptr;
}

Block* Arena::take(const Need& need) {
  const Site site = find_site(need);
  return site.first != nullptr ? take_site(site, need) : nullptr;
}

Block* Arena::take_at(Address address, const Need& need) {
  const auto holds = [&](const Block* each) { return address - each->address < each->bytes; };
  Block* first = ready_.find(FreeLists::smallest_bytes, holds);
  if (first == nullptr) first = lists_for(need.stream_list).find(FreeLists::smallest_bytes, holds);
  for (const Block* each = first;
       is_free(each) && (each->stream_list == ready_list || each->stream_list == need.stream_list);
       each = each->after) {
    if (each->end() >= address + need.bytes) return take_site({first, address}, need);
  }
  return nullptr;
}

Block* Arena::take_site(Site site, const Need& need) {
  store_.top_up();
  if (rules_.stream_bound && site.first->stream_list != need.stream_list) {
    FreeLists& own = lists_for(need.stream_list);
    ready_.remove(site.first);
    site.first->stream_list = need.stream_list;
    site.first->sequence = 0;
    own.insert(site.first);
  }
  const Address end = site.start + need.bytes;
  Block* const block = cut(site.first, {site.start, std::min(end, site.first->end())});
  while (block->end() < end) {
    Block* const piece = cut(block->after, {block->end(), std::min(end, block->after->end())});
    block->bytes += piece->bytes;
    unlink_record(piece);
  }
  return block;
}

bool Arena::would_help(StreamListId donor, const Need& need,
                       const std::function<bool(StreamListId)>& usable) const {
  const FreeLists* const offered = lists(donor);
  if (offered == nullptr) return false;
  if (rules_.exact) return offered->exact_fit(need.bytes, need.alignment) != nullptr;
  const auto fits = [&](const Block* each) {
    return (!rules_.stream_bound || each->is_whole_region()) &&
           align_up(each->address, need.alignment) + need.bytes <= each->end();
  };
  if (offered->find(need.bytes, fits, need.depth) != nullptr) return true;
  return !rules_.stream_bound && find_run(donor, need, usable).first != nullptr;
}

Block* Arena::cut(Block* block, Span part) {
  FOREBAY_ASSERT(block->address <= part.begin && part.begin < part.end && part.end <= block->end());
  store_.top_up(BlockStore::max_per_cut);
  FreeLists& lists = block->state == Block::State::hole ? holes_ : lists_of(block);
  const Address end = block->end();
  lists.remove(block);
  if (part.begin != block->address) {
    Block* const front = split_front(block, part.begin - block->address);
    front->state = block->state;
    front->stream_list = StreamListId{block->stream_list};
    front->sequence = block->sequence;
    lists.insert(front);
  }
  if (part.end == end) {
    block->bytes = part.bytes();
    block->state = Block::State::taken;
    return block;
  }
  block->bytes = end - part.end;
  lists.insert(block);
  return split_front(block, part.bytes());
}

bool Arena::may_coalesce(const Block* neighbour, std::size_t bytes,
                         const Placement& placement) const noexcept {
  if (!is_free(neighbour)) return false;
  const auto is_much_larger = [&](std::size_t large, std::size_t small) {
    return !rules_.stream_bound && large > std::max(always_coalesce_bytes, max_coalesce_ratio * small);
  };
  if (neighbour->stream_list == ready_list)
    return placement.absorbs_ready && !is_much_larger(neighbour->bytes, bytes);
  if (neighbour->stream_list != placement.stream_list) return false;
  const std::uint64_t older = std::min(neighbour->sequence, placement.sequence);
  if (neighbour->sequence == placement.sequence || older > placement.closed) return true;
  // A block from a quick list, or a cross-stream free, can be the older of the two.
  return older == neighbour->sequence ? !is_much_larger(neighbour->bytes, bytes)
                                      : !is_much_larger(bytes, neighbour->bytes);
}

Block* Arena::release_across_boundaries(FreeLists& lists, Block* block, const Placement& placement) noexcept {
  std::uint64_t sequence = placement.sequence;
  const std::size_t freed_bytes = block->bytes;
  // Returns a neighbour in the same list to coalesce with. A ready neighbour is absorbed at once.
  const auto partner = [&](Block* neighbour) -> Block* {
    if (!may_coalesce(neighbour, freed_bytes, placement)) return nullptr;
    if (neighbour->stream_list != ready_list) {
      sequence = std::max(sequence, neighbour->sequence);
      return neighbour;
    }
    block->address = std::min<Address>(block->address, neighbour->address);
    block->bytes += neighbour->bytes;
    ready_.remove(neighbour);
    unlink_record(neighbour);
    return nullptr;
  };
  Block* const before = partner(block->before);
  Block* const after = partner(block->after);
  block->state = Block::State::free;
  block->stream_list = placement.stream_list;
  Block* const merged = coalesce_into(lists, block, before, after);
  merged->sequence = sequence;
  return merged;
}

void Arena::drain(StreamListId stream_list, std::uint64_t sequence,
                  const std::function<void(Block*)>& receive) {
  if (free_bytes(stream_list) == 0) return;
  FreeLists& drained = lists_for(stream_list);
  drained.for_each([&](Block* each) {
    if (each->sequence > sequence || (rules_.stream_bound && !each->is_whole_region())) return;
    drained.remove(each);
    each->state = Block::State::taken;
    receive(each);
  });
}

void Arena::for_each_stream_list(const std::function<void(StreamListId, const FreeLists&)>& visit) const {
  visit(ready_list, ready_);
  for (StreamListId stream_list = 0; stream_list < stream_lists_.size(); ++stream_list) {
    if (stream_lists_[stream_list]) visit(stream_list, *stream_lists_[stream_list]);
  }
}

std::size_t Arena::free_blocks() const {
  std::size_t count = 0;
  for_each_stream_list([&](StreamListId /*stream_list*/, const FreeLists& each) { count += each.count(); });
  return count;
}

void Arena::shrink() noexcept {
  for (auto& each : stream_lists_) {
    if (each && each->count() == 0) each.reset();
  }
}

std::size_t Arena::metadata_bytes() const {
  std::size_t bytes = store_.metadata_bytes() + stream_lists_.capacity() * sizeof(stream_lists_[0]);
  for (const auto& each : stream_lists_) bytes += each ? sizeof(FreeLists) : 0;
  return bytes;
}

}  // namespace forebay::detail
