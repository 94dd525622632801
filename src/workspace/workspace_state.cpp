#include "workspace/workspace_state.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "base/fail.hpp"
#include "device/lasting.hpp"
#include "device/lookup.hpp"
#include "workspace/settings.hpp"

namespace forebay::detail {
namespace {

std::string name_or_number(const std::string& name) {
  static std::atomic<std::uint64_t> last;
  return name.empty() ? text("#{}", ++last) : name;
}

BlockSource source_of(const Pool& pool, const Stream& stream, const WorkspaceOptions& options) {
  return {pool, stream, HeldLabel{options.name.empty() ? std::string_view{"workspace"} : options.name}};
}

Pool device_pool_of(const WorkspaceOptions& options, const Stream& stream) {
  return options.device_pool ? *options.device_pool : stream.device().default_pool();
}

// The scope need not be the thread's innermost, and the thread may have ended.
void forget_scope(ThreadState& opener, const forebay_workspace* workspace) noexcept {
  const std::lock_guard guard{opener.scopes_lock};
  const auto found = std::find(opener.scopes.rbegin(), opener.scopes.rend(), workspace);
  if (found != opener.scopes.rend()) opener.scopes.erase(std::next(found).base());
}

void add_slot_stats(ArenaStats& total, const ArenaStats& slot, bool current) noexcept {
  total.capacity_bytes += slot.capacity_bytes;
  total.offset_bytes += slot.offset_bytes;
  total.peak_bytes = std::max(total.peak_bytes, slot.peak_bytes);
  total.spilled_bytes += current ? slot.spilled_bytes : 0;
  total.total_spilled_bytes += slot.total_spilled_bytes;
  total.growths += slot.growths;
}

}  // namespace

WorkspaceState::WorkspaceState(const Stream& stream, const WorkspaceOptions& options)
    : stream_{lasting(stream, "a workspace")},
      name_{name_or_number(checked(options, stream.device()).name)},
      cyclic_{options.slots > 1},
      shares_sides_{!options.file.empty() && stream.device() == Device{"host"} &&
                    device_pool_of(options, stream).device() == stream.device()},
      learning_cycles_{options.learning_cycles},
      headroom_{options.headroom},
      max_slot_bytes_{slot_bytes(options.max_bytes.value_or(SIZE_MAX), options.slots)},
      frames_{{last_serial_, {}, nullptr}} {
  const BlockSource device = source_of(device_pool_of(options, stream), stream, options);
  BlockSource host = source_of(host_pool_or_default(options.host_pool, stream.device()), stream, options);
  if (!options.file.empty()) {
    host.file = std::make_shared<FileBlocks>(options.file, options.host_bytes, options.slots);
  }
  const std::size_t device_bytes = slot_bytes(options.device_bytes, options.slots);
  const std::size_t host_bytes =
      host.file ? host.file->block_bytes() : slot_bytes(options.host_bytes, options.slots);
  for (std::size_t index = 0; index < options.slots; ++index) {
    const auto part = [&](void* memory, std::size_t bytes) {
      return memory != nullptr ? pointer_to(address_of(memory) + index * bytes) : nullptr;
    };
    slots_.emplace_back(
        device,
        ScratchArena::Settings{Side::device, name_, device_bytes, part(options.device_memory, device_bytes),
                               options.spill},
        host,
        ScratchArena::Settings{Side::host, name_, host_bytes, part(options.host_memory, host_bytes),
                               options.spill && !host.file});
  }
  slot_ = &slots_.front();
  slot_->device.use_cursor(&device_cursor);
  slot_->host.use_cursor(&host_cursor);
}

WorkspaceStats WorkspaceState::stats() const noexcept {
  WorkspaceStats stats{{}, {}, cycles_, frames_.size() - 1};
  for (const ScratchSlot& each : slots_) {
    add_slot_stats(stats.device, each.device.stats(), &each == slot_);
    add_slot_stats(stats.host, each.host.stats(), &each == slot_);
  }
  if (!cyclic_) return stats;
  stats.device.peak_bytes = slots_.size() * align_up(stats.device.peak_bytes, Cursor::largest_alignment);
  stats.host.peak_bytes =
      slots_.size() * align_up(stats.host.peak_bytes, slot_->host.source().file ? ScratchFile::header_bytes
                                                                                : Cursor::largest_alignment);
  return stats;
}

std::shared_ptr<void> WorkspaceState::keep(Address memory) {
  const Address block = look_up(memory).block.base;
  // From the current slot backwards, since recent memory is the likeliest.
  for (std::size_t age = 0; age < slots_.size(); ++age) {
    ScratchSlot& slot = slots_[(slot_index_ + slots_.size() - age) % slots_.size()];
    for (const Side side : {Side::device, Side::host}) {
      if (auto token = slot.arena(side).keep(block, memory)) return token;
    }
  }
  return nullptr;
}

void WorkspaceState::advance() noexcept {
  if (cyclic_) {
    slot_->device.use_cursor(nullptr);
    slot_->host.use_cursor(nullptr);
    slot_index_ = (slot_index_ + 1) % slots_.size();
    slot_ = &slots_[slot_index_];
    slot_->device.use_cursor(&device_cursor);
    slot_->host.use_cursor(&host_cursor);
  }
  slot_->device.rewind({});
  slot_->host.rewind({});
  ++slot_->generation;
}

void WorkspaceState::begin_cycle(const ScratchSlot& previous) {
  // What the last learning cycle found still has to reach every slot.
  const std::uint64_t lap = cyclic_ ? slots_.size() - 1 : 0;
  if (learning_cycles_ != 0 && cycles_ - std::min(cycles_, lap) <= learning_cycles_) {
    slot_->device.learn(previous.device, headroom_, max_slot_bytes_);
    slot_->host.learn(previous.host, headroom_, max_slot_bytes_);
  }
  slot_->device.begin_cycle();
  slot_->host.begin_cycle();
}

ScopeId WorkspaceState::open() {
  ThreadState& thread = this_thread_or_throw();
  if (frames_.size() == 1) {
    const ScratchSlot& previous = *slot_;
    if (cyclic_ && cycles_ != 0) {
      // The oldest cycle's memory has been taken back, so this must not fail.
      advance();
      succeeds([&] { begin_cycle(previous); });
    } else {
      begin_cycle(previous);
    }
  }
  frames_.push_back({++last_serial_, positions(), &thread});
  try {
    const std::lock_guard guard{thread.scopes_lock};
    thread.scopes.push_back(this);
  } catch (...) {
    frames_.pop_back();
    throw;
  }
  return innermost();
}

void WorkspaceState::close(std::size_t depth, std::uint64_t serial) noexcept {
  if (!is_open(depth, serial)) return;
  const bool ends_turn = cyclic_ && depth == 1;
  if (const std::size_t rewound = ends_turn ? 2 : depth; rewound < frames_.size()) {
    slot_->device.rewind(frames_[rewound].start[0]);
    slot_->host.rewind(frames_[rewound].start[1]);
  }
  if (ends_turn) {
    slot_->device.leave_all_to_graph();
    slot_->host.leave_all_to_graph();
  }
  for (; frames_.size() > depth; frames_.pop_back()) forget_scope(*frames_.back().opener, this);
  if (depth == 1) ++cycles_;
}

void WorkspaceState::reset() {
  if (frames_.size() > 1) {
    fail(ErrorCode::invalid_state,
         "cannot reset workspace \"{}\" while a scope is open on it; close that first", name_);
  }
  ScratchSlot& previous = *slot_;
  if (cyclic_) {
    previous.device.leave_all_to_graph();
    previous.host.leave_all_to_graph();
  }
  advance();
  ++cycles_;
  // The memory has been taken back, so this call must not fail. An arena that could not grow spills.
  succeeds([&] { begin_cycle(previous); });
}

std::optional<WorkspaceScope> WorkspaceState::enclosing(const ScopeId& scope) {
  if (scope.depth == 0 || !is_open(scope.depth, scope.serial)) return std::nullopt;
  ThreadState& thread = this_thread_or_throw();
  // The thread's n-th last entry for a workspace is the n-th last of that workspace's frames that it opened.
  const auto by_thread = [&](const Frame& frame) { return frame.opener == &thread; };
  auto inner =
      std::count_if(frames_.begin() + static_cast<std::ptrdiff_t>(scope.depth), frames_.end(), by_thread);
  const std::lock_guard guard{thread.scopes_lock};
  auto entry = thread.scopes.rbegin();
  for (; entry != thread.scopes.rend() && inner != 0; ++entry) inner -= *entry == this ? 1 : 0;
  if (inner != 0 || !by_thread(frames_[scope.depth])) {
    fail(ErrorCode::invalid_state,
         "cannot move an array of workspace \"{}\" to the outer scope: another thread opened its scope; move "
         "it on "
         "that thread, or name the workspace to move it to",
         name_);
  }
  if (entry == thread.scopes.rend()) return std::nullopt;
  WorkspaceState& outer = state_of(*entry);
  std::size_t depth = outer.frames_.size();
  for (auto left = std::count(thread.scopes.rbegin(), std::next(entry), &outer); left != 0;) {
    if (by_thread(outer.frames_[--depth])) --left;
  }
  return WorkspaceScope{Workspace{&outer}, outer.scope_at(depth)};
}

void WorkspaceState::keep_for(const ScopeId& scope, Side side) noexcept {
  if (scope.slot != slot_) return;
  for (std::size_t depth = scope.depth + 1; depth < frames_.size(); ++depth) {
    frames_[depth].start[static_cast<std::size_t>(side)] = arena(side).position();
  }
}

void WorkspaceState::give_to(const ScopeId& scope, const Positions& before) noexcept {
  for (const Side side : {Side::device, Side::host}) {
    const auto index = static_cast<std::size_t>(side);
    const ScratchArena::Position now = arena(side).position();
    if (now.offset != before[index].offset) {
      keep_for(scope, side);
      continue;
    }
    const std::size_t spills = now.spills - before[index].spills;
    arena(side).move_spills(spills, frames_[scope.depth + 1].start[index].spills);
    for (std::size_t depth = scope.depth + 1; depth < frames_.size(); ++depth) {
      frames_[depth].start[index].spills += spills;
    }
  }
}

}  // namespace forebay::detail
