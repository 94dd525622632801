#include "workspace/arena.hpp"

#include <forebay/block.hpp>
#include <forebay/size.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/fail.hpp"
#include "base/options.hpp"
#include "base/sanitizers.hpp"
#include "device/deferred.hpp"

namespace forebay::detail {
namespace {

/// So that the next `push_back` cannot fail, and lose a block.
template <class T>
void make_room_for_one(std::vector<T>& list) {
  if (list.size() == list.capacity()) list.reserve(2 * list.size() + 4);
}

}  // namespace

ScratchArena::ScratchArena(BlockSource source, Settings settings)
    : source_{std::move(source)},
      settings_{std::move(settings)},
      races_with_stream_{settings_.side == Side::host && !state_of(source_.stream).is_calling_thread()},
      poisoned_{settings_.side == Side::host && in_pool() && under_address_sanitizer() &&
                process_options().asan_poison},
      checked_{in_pool() && process_options().check},
      capacity_{settings_.capacity} {
  if (owns_memory()) {
    exchange_block(capacity_);
  } else {
    set_base(address_of(settings_.callers_memory));
  }
}

ScratchArena::~ScratchArena() {
  rewind({});
  if (owns_memory()) free_block(base_);
}

void ScratchArena::use_cursor(Cursor* cursor) noexcept {
  const Cursor state = *cursor_;
  cursor_ = cursor != nullptr ? cursor : &own_cursor_;
  *cursor_ = state;
}

void* ScratchArena::allocate(std::size_t bytes, std::size_t alignment) {
  if (!std::has_single_bit(alignment) || alignment > gib) {
    fail(ErrorCode::invalid_argument,
         "cannot align scratch memory to {} bytes: an alignment is a power of two, up to 1 GiB", alignment);
  }
  if (bytes == 0) return nullptr;
  // Twice, since a request that cannot fit should not cost a block, and another block has another address.
  std::optional<std::size_t> start = fit(bytes, alignment);
  if (start) start = make_ready() ? fit(bytes, alignment) : std::nullopt;

  const std::size_t ideal_end = align_up(offset() + excess_, alignment) + bytes;
  void* const memory = start ? pointer_to(base_ + *start) : spill(bytes, alignment);
  void* const own_block = start && checked_ ? allocate_apart(bytes, alignment) : nullptr;
  if (start) cursor_->next = address_of(memory) + bytes;
  if (start && poisoned_) unpoison(address_of(memory), bytes);
  excess_ = ideal_end - offset();
  block_alignment_ = std::max(block_alignment_, alignment);
  update_cursor();
  return own_block != nullptr ? own_block : memory;
}

// Guards cannot go between scratch allocations, whose offsets are fixed. So the offset moves as ever, but the
// caller gets a pool's block that lasts as a spill does. A graph needs the arena's lasting addresses.
void* ScratchArena::allocate_apart(std::size_t bytes, std::size_t alignment) {
  if (state_of(source_.stream).in_capture_scope()) return nullptr;
  make_room_for_one(spills_);
  try {
    return spills_.emplace_back(source_.allocate(bytes, alignment));
  } catch (const OutOfMemory&) {
    return nullptr;
  }
}

void* ScratchArena::allocate_unwatched(std::size_t bytes, std::size_t alignment) {
  void* const memory = allocate(bytes, alignment);
  if (bytes != 0) unwatched_ = races_with_stream_;
  update_cursor();
  return memory;
}

std::shared_ptr<void> ScratchArena::keep(Address block, Address memory) {
  const auto holds = [&](Address base) {
    return base != 0 && (source_.file ? memory - base < capacity_ : base == block);
  };
  if (owns_memory() && holds(base_)) return kept_.keep(source_, base_, memory);
  for (const Retired& each : retired_) {
    if (holds(each.base)) return kept_.keep(source_, each.base, memory);
  }
  const bool spilled = std::find(spills_.rbegin(), spills_.rend(), pointer_to(block)) != spills_.rend();
  return spilled ? kept_.keep(source_, block, memory) : nullptr;
}

void ScratchArena::free_block(Address block) noexcept {
  if (!kept_.let_go(block)) source_.free(pointer_to(block));
}

// Each launch of the graph uses the block again, so it must last even after the arena has moved on.
void ScratchArena::hold_for_graph(Address block, std::size_t from_offset) noexcept {
  succeeds([&] {
    if (!source_.file) return record_use(pointer_to(block), source_.stream);
    run_after(state_of(source_.stream), [token = kept_.keep(source_, block, block + from_offset)] {});
  });
}

// A later cycle's data lasts between scopes, so stream order would not keep a launch from overwriting it.
void ScratchArena::leave_all_to_graph() noexcept {
  if (!state_of(source_.stream).in_capture_scope()) return;
  for (void* const block : spills_) hold_for_graph(address_of(block), 0);
  for (const Retired& each : retired_) hold_for_graph(each.base, 0);
  if (!owns_memory() || offset() == 0) return;
  hold_for_graph(base_, 0);
  kept_ahead_ = true;
  update_cursor();
}

std::optional<std::size_t> ScratchArena::fit(std::size_t bytes, std::size_t alignment) const noexcept {
  const std::size_t start = align_up(cursor_->next, alignment) - base_;
  if (start > capacity_ || bytes > capacity_ - start) return std::nullopt;
  return start;
}

bool ScratchArena::make_ready() {
  constexpr std::string_view action = "reuse a workspace's host memory";
  if (base_ != 0 && !kept_ahead_ && hazard_.done()) {
    hazard_ = {};
    return true;
  }
  // Another block of a file costs as much disk again, so only a token that still lives is worth that.
  if (source_.file) kept_ahead_ = kept_ahead_ && kept_.any_from(base_, cursor_->next);
  if (source_.file && kept_ahead_ && !source_.file->can_replace()) {
    fail(
        ErrorCode::invalid_state,
        "cannot reuse \"{}\" for workspace \"{}\": a view, a token or a graph still keeps memory of a closed "
        "scope there; drop that first, or name a directory, where the workspace can take another file",
        source_.file->path(), settings_.workspace_name);
  }
  if (in_pool() || kept_ahead_ || base_ == 0) {
    try {
      exchange_block(capacity_);
      return true;
    } catch (const OutOfMemory&) {
      const bool waiting_helps = base_ != 0 && !kept_ahead_;
      if (!waiting_helps && settings_.spill) return false;
      if (!waiting_helps) throw;
    }
  } else if (settings_.spill) {
    CallCounter calls;
    if (in_stream_callback() || !hazard_.timeline->poll(hazard_.sequence, calls)) return false;
  }
  wait_for(hazard_, source_.stream, action);
  hazard_ = {};
  return true;
}

void ScratchArena::exchange_block(std::size_t capacity) {
  const bool live = base_ != 0 && floor_ < offset();
  if (live) {
    make_room_for_one(retired_);
  } else {
    // First, so that a pool with room for only one can wait for it, or merge it into a larger one.
    free_block(base_);
    set_base(0);
  }
  const Address fresh = address_of(source_.allocate(capacity, block_alignment_));
  if (live) retired_.push_back({base_, floor_});
  if (poisoned_) poison(fresh, capacity);
  capacity_ = capacity;
  floor_ = offset();
  last_use_ = {};
  hazard_ = {};
  kept_ahead_ = false;
  set_base(fresh);
}

void ScratchArena::set_base(Address base) noexcept {
  cursor_->next = base + offset();
  base_ = base;
  update_cursor();
}

void* ScratchArena::spill(std::size_t bytes, std::size_t alignment) {
  if (!settings_.spill) {
    const std::string_view side = settings_.side == Side::host ? "host" : "device";
    throw OutOfMemory{{bytes, capacity_, offset(), capacity_},
                      text("cannot allocate {0} in workspace \"{1}\": its {2} arena of {3} has {4} left, and "
                           "may not spill; raise {2}_bytes{5}",
                           format_size(bytes), settings_.workspace_name, side, format_size(capacity_),
                           format_size(capacity_ - offset()), source_.file ? "" : ", or turn spill on")};
  }
  make_room_for_one(spills_);
  spills_.push_back(source_.allocate(bytes, alignment));
  counts_.spilled_bytes += bytes;
  counts_.total_spilled_bytes += bytes;
  return spills_.back();
}

void ScratchArena::move_spills(std::size_t count, std::size_t position) noexcept {
  std::rotate(spills_.begin() + static_cast<std::ptrdiff_t>(position),
              spills_.end() - static_cast<std::ptrdiff_t>(count), spills_.end());
}

void ScratchArena::rewind(const Position& to) noexcept {
  counts_.peak_bytes = peak();
  for (; spills_.size() > to.spills; spills_.pop_back()) free_block(address_of(spills_.back()));
  if (const std::size_t from = offset(); from > to.offset) {
    if (owns_memory() && state_of(source_.stream).in_capture_scope()) {
      hold_for_graph(base_, to.offset);
      // Stream order lets the device side go on using the block.
      kept_ahead_ = kept_ahead_ || unwatched_;
    }
    if (unwatched_) last_use_ = end_of_work(source_.stream);
    hazard_ = last_use_.done() ? Mark{} : last_use_;
    kept_ahead_ = kept_ahead_ || kept_.any_from(base_, base_ + to.offset);
    if (poisoned_ && base_ != 0 && !kept_ahead_ && hazard_.done())
      poison(base_ + to.offset, from - to.offset);
    for (; !retired_.empty() && retired_.back().floor >= to.offset; retired_.pop_back()) {
      free_block(retired_.back().base);
    }
    floor_ = std::min(floor_, to.offset);
    cursor_->next = base_ + to.offset;
  }
  excess_ = to.excess;
  unwatched_ = to.unwatched;
  update_cursor();
}

void ScratchArena::learn(const ScratchArena& previous, double headroom, std::size_t max_bytes) {
  if (!in_pool() || (previous.counts_.spilled_bytes == 0 && previous.capacity_ <= capacity_)) return;
  counts_.peak_bytes = std::max(peak(), previous.peak());
  block_alignment_ = std::max(block_alignment_, previous.block_alignment_);
  const std::size_t needed = peak();
  const double extra = std::ceil(static_cast<double>(needed) * headroom);
  const std::size_t room = max_bytes - std::min(max_bytes, needed);
  const std::size_t wanted =
      extra < static_cast<double>(room) ? needed + static_cast<std::size_t>(extra) : max_bytes;
  if (wanted <= capacity_ && base_ % block_alignment_ == 0) return;
  try {
    exchange_block(std::max(wanted, capacity_));
    ++counts_.growths;
  } catch (const OutOfMemory&) {  // NOLINT(bugprone-empty-catch): it goes on spilling
  }
}

// What has spilled outside any scope stays where it is, so the cycle needs no room for it.
void ScratchArena::begin_cycle() noexcept {
  counts_.peak_bytes = peak();
  counts_.spilled_bytes = 0;
  excess_ = 0;
  update_cursor();
}

std::size_t ScratchArena::peak() const noexcept {
  return std::max<std::size_t>(counts_.peak_bytes, offset() + excess_);
}

ArenaStats ScratchArena::stats() const noexcept {
  ArenaStats stats = counts_;
  stats.capacity_bytes = capacity_;
  stats.offset_bytes = offset();
  stats.peak_bytes = peak();
  return stats;
}

// The inline path does nothing but move the offset, so it is open only while nothing else needs doing.
void ScratchArena::update_cursor() noexcept {
  const bool open = base_ != 0 && excess_ == 0 && hazard_.timeline == nullptr && !kept_ahead_ &&
                    unwatched_ == races_with_stream_ && !poisoned_ && !checked_;
  cursor_->end = open ? base_ + capacity_ : 0;
}

}  // namespace forebay::detail
