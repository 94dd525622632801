// Putting a group to sleep, and what it holds meanwhile.
#include <forebay/size.hpp>

#include <algorithm>

#include "base/fail.hpp"
#include "device/embedder.hpp"
#include "pool/bad_access.hpp"
#include "pool/group_state.hpp"

namespace forebay::detail {
namespace {

// Queuing a separate copy costs about as much as copying this many bytes.
constexpr std::size_t widest_copied_gap = 64 * kib;
constexpr std::size_t live_bytes_for_each_of_gap = 64;

/// Joins spans of one region across the narrowest gaps, as long as that adds few bytes to copy.
std::vector<Span> with_fewer_copies(const std::vector<Span>& spans, const Regions& regions) {
  std::vector<std::pair<std::size_t, std::size_t>> gaps;
  std::size_t budget = 0;
  for (std::size_t index = 0; index < spans.size(); ++index) {
    budget += spans[index].bytes();
    if (index == 0 || !regions.find(spans[index].begin)->contains(spans[index - 1].begin)) continue;
    gaps.emplace_back(spans[index].begin - spans[index - 1].end, index);
  }
  budget /= live_bytes_for_each_of_gap;
  std::sort(gaps.begin(), gaps.end());
  std::vector<bool> joins(spans.size());
  for (const auto& [bytes, index] : gaps) {
    if (bytes > std::min(budget, widest_copied_gap)) break;
    budget -= bytes;
    joins[index] = true;
  }
  std::vector<Span> joined;
  for (std::size_t index = 0; index < spans.size(); ++index) {
    if (!joins[index]) joined.push_back(spans[index]);
    joined.back().end = spans[index].end;
  }
  return joined;
}

[[noreturn]] void fail_in_capture(std::string_view action, const char* name) {
  fail(ErrorCode::invalid_state, "cannot {} the group \"{}\" during a graph capture; end the capture first",
       action, name);
}

}  // namespace

GroupState::TransitionLock::TransitionLock(GroupState& group) noexcept : transition_{group.transition_} {
  std::uint32_t nobody = 0;
  taken_ = transition_.compare_exchange_strong(nobody, fork_depth() + 1);
}

GroupState::TransitionLock::TransitionLock(GroupState& group, std::string_view action)
    : transition_{group.transition_} {
  for (std::uint32_t holder = 0; !transition_.compare_exchange_strong(holder, fork_depth() + 1); holder = 0) {
    if (holder != fork_depth() + 1) {
      fail(ErrorCode::invalid_state,
           "cannot {} the group \"{}\": this process was forked while it was changing", action, group.name_);
    }
    // The holder may be the very wake that called this handler.
    if (this_thread().in_handler) {
      fail(ErrorCode::invalid_state,
           "cannot {} the group \"{}\" from an out-of-memory handler while it is changing; choose another "
           "group",
           action, group.name_);
    }
    transition_.wait(holder);
  }
  taken_ = true;
}

GroupState::TransitionLock::~TransitionLock() {
  if (!taken_) return;
  transition_ = 0;
  transition_.notify_all();
}

std::vector<Span> GroupState::held() const {
  std::vector<Span> spans;
  const auto add = [&](Address start, std::size_t bytes) { spans.push_back({start, start + bytes}); };
  for_each_heap([&](Heap& heap) {
    for (const PoolContents::Live& each : pool_.contents_under_lock(&heap).blocks)
      add(each.address, each.bytes);
    heap.pending_frees.retire();
    heap.blocks.for_each_stream_list([&](StreamListId stream_list, const FreeLists& lists) {
      if (stream_list != ready_list)
        lists.for_each([&](const Block* each) { add(each->address, each->bytes); });
    });
    heap.pending_frees.for_each_batch([&](SizeClass size_class, const SlotList& list) {
      for (const Slot* each = list.head; each != nullptr; each = each->next)
        add(each->address(), class_info[size_class].bytes);
    });
    heap.pending_frees.for_each_unlisted([&](const Freed& each) {
      add(each.block != nullptr ? Address{each.block->address} : each.small.slot->address(), each.bytes());
    });
  });
  std::sort(spans.begin(), spans.end());
  return spans;
}

std::vector<GroupState::Backed> GroupState::backed() const {
  std::vector<Backed> all;
  for_each_heap([&](const Heap& heap) {
    for (const Span& each : pool_.contents_under_lock(&heap).segments) all.push_back({each, heap.pages});
  });
  return all;
}

void GroupState::set_sleep_state(SleepState sleep_state) noexcept {
  sleep_state_ = sleep_state;
  for_each_heap([&](Heap& heap) { heap.sleep_state = sleep_state; });
}

void GroupState::report(std::string_view what) const noexcept {
  PoolObserver* const observer = pool_.storage().observer.get();
  if (observer == nullptr) return;
  std::size_t bytes = 0;
  for_each_heap([&](const Heap& heap) { bytes += heap.in_use_bytes; });
  observer->on_elastic(what, bytes, name_);
}

// A pinned heap keeps its free pages: its graph will use them.
void GroupState::drop_free_pages() {
  for_each_heap([](Heap& heap) {
    heap.pending_frees.retire();
    heap.pending_frees.release_empty_slabs();
    if (heap.pinned) return;
    for (Arena* arena : {&heap.blocks, &heap.slab_space}) {
      std::vector<Block*> gaps;
      arena->lists_for(ready_list).for_each([&](Block* each) { gaps.push_back(each); });
      for (Block* each : gaps) {
        const Span pages{align_up(each->address, page_bytes), align_down(each->end(), page_bytes)};
        if (pages.begin < pages.end) arena->release_as_hole(arena->cut(each, pages));
      }
    }
  });
}

void GroupState::require_no_capture(std::string_view action) const {
  require_own_pages(action);
  if (pool_.device().capturing()) fail_in_capture(action, name_);
}

// It takes the page table's mutex, so that no growth is under way.
void GroupState::begin_draining() {
  Storage& storage = pool_.storage();
  const Locked supplying{pool_.supply().pages.mutex};
  const Locked guard{storage.lock};
  if (const std::size_t blocks = pool_.exports_in(*this); blocks != 0) {
    fail(ErrorCode::invalid_state,
         "cannot put the group \"{}\" to sleep: {} of its blocks {} exported, and another process has yet to "
         "import or to close {}; have it close its imports, and revoke the tickets that it will not use",
         name_, blocks, blocks == 1 ? "is" : "are", blocks == 1 ? "it" : "them");
  }
  mapped_.clear();
  for (const auto& [base, region] : storage.regions.all()) {
    if (region->heap().group.get() == this) mapped_.push_back(region->span());
  }
  std::reverse(mapped_.begin(), mapped_.end());
  set_sleep_state(SleepState::draining);
}

void GroupState::wait_for_work() {
  Storage& storage = pool_.storage();
  Barriers& barriers = pool_.device().barriers();
  if (const auto barrier = barriers.record(storage.driver_calls)) {
    await_event(*barrier);
  } else if (!barriers.block(storage.driver_calls)) {
    fail_in_capture("wait for the work on", name_);
  }
  // The barrier does not cover other devices' streams, and does not advance any timeline.
  std::vector<Mark> marks = pool_.marks_of_all_uses();
  {
    const Locked guard{storage.lock};
    for_each_heap([&](Heap& heap) {
      heap.pending_frees.add_next_marks(marks);
      if (!heap.last_use.done()) marks.push_back(heap.last_use);
    });
  }
  for (const Mark& each : marks) each.timeline->wait(each.sequence, storage.driver_calls);
}

void GroupState::unmap_until(Address end) {
  PageTable& pages = pool_.supply().pages;
  // A handle at a time, so that other threads can take the memory as it comes free.
  while (!mapped_.empty()) {
    const Locked supplying{pages.mutex};
    const auto run = pages.runs().lower_bound(mapped_.back().begin);
    bool ours = run != pages.runs().end() && run->first < mapped_.back().end;
    if (Storage& storage = pool_.storage(); ours) {
      // An empty region may have gone, and its addresses to another heap.
      const Locked guard{storage.lock};
      ours = storage.regions.find(run->first)->heap().group.get() == this;
    }
    if (!ours) {
      mapped_.pop_back();
      continue;
    }
    const Span handle{run->first, run->first + run->second.bytes};
    if (handle.end > end) return;
    const bool spilled = run->second.kind == PageKind::spilled;
    with_retries([&]() FOREBAY_NO_ANALYSIS { pages.unmap(handle); });
    if (spilled) pool_.supply().report_spilled();
  }
  has_stale_handles_ = false;
}

void GroupState::unmap_stale_handles() {
  if (!has_stale_handles_) return;
  wait_for_work();
  unmap_until(SIZE_MAX);
}

void GroupState::become_awake() noexcept {
  const Locked guard{pool_.storage().lock};
  if (pool_.settings().traits.poisoned) {
    succeeds([&] {
      const std::vector<Span> usable = held();
      for (const Backed& each : backed()) poison(each.span.begin, each.span.bytes());
      for (const Span& each : usable) unpoison(each.begin, each.bytes());
    });
  }
  set_sleep_state(SleepState::awake);
}

// Everything that can fail permanently comes before the first unmap, so a failure leaves the group awake.
void GroupState::sleep(Contents contents) {
  constexpr std::string_view action = "put to sleep";
  pool_.device().require_driver("put a group to sleep");
  const TransitionLock transition{*this, action};
  require_no_capture(action);
  if (asleep()) return unmap_stale_handles();
  explain_bad_accesses();
  Storage& storage = pool_.storage();
  std::optional<Transfers> transfers{pool_};
  std::vector<HostBackup::Progress> progress;
  begin_draining();
  try {
    wait_for_work();
    std::vector<Span> spans;
    if (contents == Contents::keep) {
      const Locked guard{storage.lock};
      spans = with_fewer_copies(held(), storage.regions);
    }
    std::size_t bytes = 0;
    for (const Span& each : spans) {
      bytes += each.bytes();
      if (pool_.settings().traits.poisoned) unpoison(each.begin, each.bytes());
    }
    if (!backup_.save(spans, *transfers, progress)) {
      const PoolStats now = pool_.stats();
      throw OutOfMemory{
          {bytes, pool_.limit(), now.in_use_bytes, now.reserved_bytes},
          text("cannot put the group \"{}\" to sleep: the host has no room for its {} of contents. "
               "It stays awake. Try: drop the contents, or free some of the host's memory.",
               name_, format_size(bytes))};
    }
  } catch (...) {
    transfers.reset();
    backup_.clear();
    backup_.trim();
    become_awake();
    throw;
  }
  contents_ = contents;
  has_stale_handles_ = true;
  {
    const Locked guard{storage.lock};
    set_sleep_state(SleepState::asleep);
    report("sleep");
  }
  for (const HostBackup::Progress& each : progress) {
    with_retries([&] { each.event->synchronize(); });
    unmap_until(each.end);
  }
  unmap_until(SIZE_MAX);
}

void GroupState::collect() {
  const TransitionLock transition{*this};
  if (!transition || pool_.device().capturing()) return;
  if (asleep()) {
    unmap_stale_handles();
    const Locked supplying{pool_.supply().pages.mutex};
    const Locked guard{pool_.storage().lock};
    drop_free_pages();
    backup_.narrow_to(held());
  }
  backup_.trim();
}

void GroupState::forget_contents() noexcept {
  succeeds([&] {
    const TransitionLock transition{*this, "drop"};
    backup_.clear();
    backup_.trim();
  });
}

}  // namespace forebay::detail
