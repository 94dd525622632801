// The part of placement that decides which pages to add and which can go.
#include "backend/backend.hpp"
#include "pool/arena.hpp"

namespace forebay::detail {
namespace {

/// A hole with the free neighbours that the lane may use on either side.
Span reach_around(const Block* hole, LaneId lane) noexcept {
  const auto usable = [&](const Block* each) {
    return is_free(each) && (each->lane == ready_lane || each->lane == lane);
  };
  const Block* first = hole;
  const Block* last = hole;
  while (usable(first->before)) first = first->before;
  while (usable(last->after)) last = last->after;
  return {first->address, last->end()};
}

Growth growth_at(Block* hole, Address start, std::size_t bytes) noexcept {
  const Span covered{align_down(start, page_bytes), align_up(start + bytes, page_bytes)};
  const Address begin = std::clamp<Address>(covered.begin, hole->address, hole->end());
  return {hole, {begin, std::clamp<Address>(covered.end, begin, hole->end())}, covered};
}

}  // namespace

void Arena::release_as_hole(Block* block) noexcept {
  const auto if_hole = [](Block* each) {
    return each != nullptr && each->state == Block::State::hole ? each : nullptr;
  };
  block->state = Block::State::hole;
  merge_into(holes_, block, if_hole(block->before), if_hole(block->after));
}

std::optional<Growth> Arena::plan_growth(const Need& need) const {
  std::optional<Growth> best;
  const auto consider = [&](const Growth& growth) {
    if (!best || std::pair{growth.fresh.bytes(), growth.fresh.begin} <
                     std::pair{best->fresh.bytes(), best->fresh.begin}) {
      best = growth;
    }
  };
  holes_.for_each([&](Block* hole) {
    const Span reach = reach_around(hole, need.lane);
    const Address lowest = align_up(reach.begin, need.alignment);
    if (lowest + need.bytes > reach.end) return;
    consider(growth_at(hole, lowest, need.bytes));
    consider(growth_at(hole, align_down(reach.end - need.bytes, need.alignment), need.bytes));
  });
  return best;
}

std::vector<Block*> Arena::take_idle_pages(std::size_t bytes, Span spared) {
  std::vector<std::pair<Block*, Span>> runs;
  ready_.find(page_bytes, [&](Block* each) {
    Span run{align_up(each->address, page_bytes), align_down(each->end(), page_bytes)};
    // `spared` reaches into a hole, so no free block lies on both sides of it.
    if (run.begin < spared.begin) {
      run.end = std::min(run.end, spared.begin);
    } else {
      run.begin = std::max(run.begin, spared.end);
    }
    if (run.begin < run.end && bytes != 0) {
      run.begin = run.end - std::min(run.bytes(), bytes);
      runs.emplace_back(each, run);
      bytes -= run.bytes();
    }
    return bytes == 0;
  });
  std::vector<Block*> taken;
  taken.reserve(runs.size());
  store_.top_up(BlockStore::most_per_cut * runs.size());
  for (const auto& [block, run] : runs) taken.push_back(cut(block, run));
  return taken;
}

std::vector<Block*> Arena::take_idle_regions(std::size_t bytes) {
  std::vector<Block*> taken;
  std::size_t found = 0;
  ready_.find(FreeLists::smallest_bytes, [&](Block* each) {
    if (found < bytes && each->is_whole_region()) {
      taken.push_back(each);
      found += each->bytes;
    }
    return found >= bytes;
  });
  for (Block* each : taken) {
    ready_.remove(each);
    each->state = Block::State::taken;
  }
  return taken;
}

}  // namespace forebay::detail
