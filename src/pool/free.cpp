// The slow path of a free, and the uses and locks that delay a free.
#include "base/fail.hpp"
#include "device/lookup.hpp"
#include "pool/pool_state.hpp"

namespace forebay::detail {

void PoolState::free(Address address, StreamState& stream) {
  if (address == 0 || device().lost_in_fork()) return;
  // In a forked child the parent's streams will run nothing more.
  StreamState& ordering = stream.device().lost_in_fork() ? default_stream_ : stream;
  const Position position = ordering.position_after_work(storage_.driver_calls);
  ThreadCache* const cache = storage_.caches.select(this_thread());
  if (checking_ && look_up(address).block.owner == nullptr)
    checking_->checker().before_free(address, ordering);
  bool freed = false;
  bool due = false;
  {
    const Locked guard{storage_.lock};
    std::optional<LiveBlock> block = LiveBlock::find(storage_.regions, address);
    freed = block && block->base() == address && start_free(*block, position, cache);
    due = freed && trim_is_due(block->charged(), cache);
  }
  if (checking_) {
    freed ? checking_->announce_delay(address, &ordering, position)
          : checking_->checker().on_refused_free(address);
  }
  if (!freed) fail_bad_free(address);
  spill_.after_free();
  if (position.capturing()) return;
  if (settings().release_threshold) trim();
  if (due) trim_thoroughly();
}

bool PoolState::start_free(LiveBlock& block, const Position& position, ThreadCache* cache) {
  if ((block.flags() & (freed_flag | owned_flag)) != 0) return false;
  const bool locked = (block.flags() & locked_flag) != 0 || is_imported(block);
  Timeline* timeline = position.timeline;
  if (position.capturing() && storage_.observer) {
    storage_.observer->before_change();
    storage_.observer->on_capture();
  }
  if (locked || position.capturing()) {
    Uses* const uses = uses_.of(block);
    if (uses == nullptr) return false;
    if (position.capturing() && !uses->includes(timeline)) {
      if (position.before_capture != nullptr) uses->add(*position.before_capture);
      timeline = position.graph_inputs;
    }
    if (locked) {
      uses->add(*timeline);
      return block.set_flags(block.flags() | freed_flag);
    }
  }
  return finish_free(block, Mark::now(*timeline), cache);
}

bool PoolState::finish_free(LiveBlock& block, Mark mark, ThreadCache* cache) {
  PoolObserver* const observer = storage_.observer.get();
  if (observer != nullptr) observer->before_change();
  const LiveBlock as_it_was = block;
  const std::size_t requested = block.requested();
  if (!block.set_flags(0)) return false;
  Heap& heap = block.parts().region->heap();
  const StreamNumber stream = observer != nullptr ? number_of(mark.timeline) : 0;
  if (heap.exclusive) mark = {};
  try {
    if (checking_ || (as_it_was.flags() & shared_flag) != 0) {
      std::vector<Mark> marks;
      uses_.add_marks(block.base(), marks);
      marks.push_back(mark);
      if (checking_ && heap.checkable()) {
        checking_->delay(block, std::move(marks));
      } else {
        heap.pending_frees.release(block.parts(), std::move(marks));
      }
      uses_.forget(block.base());
      exports_.erase(block.base());
    } else if (heap.sleep_state == SleepState::asleep) {
      heap.release(block.parts(), {}, nullptr);
    } else {
      heap.release(block.parts(), mark, &heap == &storage_.heap ? cache : nullptr);
    }
  } catch (...) {
    as_it_was.restore();
    throw;
  }
  storage_.caches.usage().subtract(block.charged(), usage_of(cache));
  heap.in_use_bytes -= block.charged();
  if (heap.pages == PageKind::spilled) spill_.note_free();
  if (observer != nullptr) observer->on_free(block.base(), requested, stream);
  return true;
}

void PoolState::record_use(Address address, StreamState& stream) {
  if (device().lost_in_fork() || stream.device().lost_in_fork()) return;
  const Position position = stream.position_after_work(storage_.driver_calls);
  if (checking_) checking_->checker().before_use(address, stream);
  // Registering this thread revokes any other thread's bias, before a block's flags are changed.
  static_cast<void>(storage_.caches.select(this_thread()));
  PoolObserver* const observer = storage_.observer.get();
  // A recording must give the stream one number, although it is borrowed for this call and affine for its
  // allocations.
  const Timeline* const affine = observer != nullptr && stream.borrowed()
                                     ? stream.device().affine_timeline_of(stream.native())
                                     : nullptr;
  {
    const Locked guard{storage_.lock};
    std::optional<LiveBlock> block = LiveBlock::find(storage_.regions, address);
    if (Uses* const uses = block ? uses_.of(*block) : nullptr) {
      uses->add(position.capturing() ? *position.graph_inputs : *position.timeline);
      if (observer == nullptr) return;
      observer->before_change();
      return observer->on_use(block->base(), number_of(affine != nullptr ? affine : position.timeline));
    }
  }
  fail_not_in_block(address, "record a use of");
}

void PoolState::add_marks_of_uses(Address address, std::vector<Mark>& marks) {
  const Locked guard{storage_.lock};
  if (const auto block = LiveBlock::find(storage_.regions, address)) uses_.add_marks(block->base(), marks);
}

std::vector<Mark> PoolState::marks_of_all_uses() {
  std::vector<Mark> marks;
  const Locked guard{storage_.lock};
  uses_.add_all_marks(marks);
  return marks;
}

bool PoolState::change_lock(LiveBlock& block, bool locked, ThreadCache* cache) {
  const BlockFlags flags = block.flags();
  if (((flags & locked_flag) != 0) == locked) return true;
  const bool frees = !locked && (flags & freed_flag) != 0 && !is_imported(block);
  if (!(frees ? finish_free(block, {}, cache) : block.set_flags(flags ^ locked_flag))) return false;
  uses_.locked_bytes += locked ? block.charged() : -block.charged();
  uses_.locked_blocks += locked ? 1 : -1;
  return true;
}

void PoolState::set_locked(Address address, bool locked) {
  if (device().lost_in_fork()) return;
  ThreadCache* const cache = storage_.caches.select(this_thread());
  std::optional<LiveBlock> block;
  bool done = false;
  if (const Locked guard{storage_.lock}; !storage_.closed) {
    block = LiveBlock::find(storage_.regions, address);
    done = block && change_lock(*block, locked, cache);
  }
  if (!done) fail_not_in_block(address, locked ? "lock" : "unlock");
  if (checking_) checking_->announce_delay(block->base(), nullptr, {});
  spill_.after_free();
  if (settings().release_threshold) trim();
}

}  // namespace forebay::detail
