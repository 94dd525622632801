// The part of placement that decides which pages to add.
#include "backend/backend.hpp"
#include "pool/arena.hpp"

namespace forebay::detail {
namespace {

/// The span of a hole, extended over the adjacent free blocks that the stream may use.
Span reach_around(const Block* hole, StreamListId stream_list) noexcept {
  const auto usable = [&](const Block* each) {
    return is_free(each) && (each->stream_list == ready_list || each->stream_list == stream_list);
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
  return {hole, {begin, std::clamp<Address>(covered.end, begin, hole->end())}, {start, start + bytes}};
}

}  // namespace

void Arena::release_as_hole(Block* block) noexcept {
  FOREBAY_ASSERT(block->state == Block::State::taken && (block->address | block->bytes) % page_bytes == 0);
  const auto if_hole = [](Block* each) {
    return each != nullptr && each->state == Block::State::hole ? each : nullptr;
  };
  block->state = Block::State::hole;
  coalesce_into(holes_, block, if_hole(block->before), if_hole(block->after));
}

std::optional<Growth> Arena::plan_growth(const Need& need) const {
  std::optional<Growth> best;
  const auto consider = [&](const Growth& growth) {
    if (!best || std::pair{growth.fresh.bytes(), growth.fresh.begin} <
                     std::pair{best->fresh.bytes(), best->fresh.begin}) {
      best = growth;
    }
  };
  const auto try_hole = [&](Block* hole) {
    const Span reach = reach_around(hole, need.stream_list);
    const Address lowest = align_up(reach.begin, need.alignment);
    if (lowest + need.bytes > reach.end) return;
    consider(growth_at(hole, lowest, need.bytes));
    consider(growth_at(hole, align_down(reach.end - need.bytes, need.alignment), need.bytes));
  };
  holes_.for_each(try_hole, need.depth);
  return best;
}

}  // namespace forebay::detail
