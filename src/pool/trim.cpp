// Giving idle memory back.
#include <forebay/size.hpp>

#include <algorithm>

#include "base/fail.hpp"
#include "pool/group_state.hpp"

namespace forebay::detail {

void PoolState::flush(bool may_call_driver) {
  if (checking_ && !closed()) checking_->checker().flush_quarantine(may_call_driver);
  storage_.flush_caches();
}

std::vector<Mark> PoolState::pending_marks() {
  return closed() ? teardown_.pending_marks() : storage_.pending_marks();
}

void PoolState::wait_for_pending_frees() {
  const auto wait = [&](const std::vector<Mark>& marks) {
    for (const Mark& each : marks) each.timeline->wait(each.sequence, storage_.driver_calls);
  };
  // A block can be inspected only once its work is done.
  if (checking_) wait(checking_->checker().pending_marks());
  flush(true);
  // A stream-bound block may first have to wait for another stream, which takes a second round.
  for (int round = settings().traits.stream_bound ? 2 : 1; round != 0; --round) {
    wait(pending_marks());
    storage_.flush_caches();
  }
}

void PoolState::collect() {
  if (device().lost_in_fork()) return;
  device().require_driver("collect");
  wait_for_pending_frees();
  for (const auto& each : groups_of(*this)) each->collect();
  const Locked supplying{supply_.pages.mutex};
  if (!device().capturing()) supply_.shrink(SIZE_MAX);
  const Locked guard{storage_.lock};
  storage_.for_each_heap([](Heap& each) { each.pending_frees.shrink(); });
}

void PoolState::set_limit(std::size_t bytes) {
  device().require_driver("set a pool's limit");
  check_limit(bytes, settings().traits);
  PageTable& pages = supply_.pages;
  const auto fits = [&] { return static_cast<std::size_t>(storage_.usage().bytes) <= bytes; };
  const auto apply = [&] {
    const bool may_shrink = !device().capturing() && fits();
    const Locked supplying{supply_.pages.mutex};
    if (pages.reserved_bytes() > bytes && may_shrink) supply_.shrink(pages.reserved_bytes() - bytes);
    if (pages.reserved_bytes() > bytes) return false;
    supply_.pages.set_limit(bytes);
    const Locked guard{storage_.lock};
    if (storage_.observer) storage_.observer->on_limit(limit());
    return true;
  };
  // Other threads may free more while this one waits.
  constexpr int max_waits = 16;
  for (int waits = 0; !apply(); ++waits) {
    if (waits == max_waits || !fits()) refuse_limit(bytes);
    wait_for_pending_frees();
  }
}

void PoolState::refuse_limit(std::size_t bytes) {
  const auto in_use = static_cast<std::size_t>(storage_.usage().bytes);
  std::string_view why =
      in_use <= bytes ? ", since a handle or a segment goes only once all of it is free" : "";
  if (device().capturing()) why = " during a graph capture";
  fail(ErrorCode::invalid_state,
       "cannot lower the limit of a pool on {} to {}: it holds {} that it cannot give back{}, with {} in "
       "use; free "
       "blocks first, or give a higher limit",
       device().name(), format_size(bytes), format_size(supply_.pages.reserved_bytes()), why,
       format_size(in_use));
}

void PoolState::set_ceiling(std::size_t bytes) {
  {
    const Locked supplying{supply_.pages.mutex};
    supply_.pages.set_ceiling(bytes);
    const Locked guard{storage_.lock};
    if (storage_.observer) storage_.observer->on_limit(limit());
  }
  if (supply_.pages.reserved_bytes() > bytes && !device().capturing()) yield_memory();
}

void PoolState::trim_retired_heaps() {
  if (device().capturing() || !storage_.has_heap([](const Heap& each) { return each.retired; })) return;
  storage_.poll(pending_marks());
  {
    const Locked guard{storage_.lock};
    storage_.retire();
  }
  const Locked supplying{supply_.pages.mutex};
  supply_.shrink(SIZE_MAX, Donors::retired);
}

std::size_t PoolState::yield_memory() {
  flush(true);
  storage_.poll(pending_marks());
  if (closed()) return teardown_.try_release().value_or(0);
  const Locked supplying{supply_.pages.mutex};
  return closed() || device().capturing() ? 0 : supply_.shrink(SIZE_MAX);
}

std::size_t PoolState::excess_bytes() {
  const auto in_use = static_cast<std::size_t>(storage_.usage().bytes);
  const std::size_t reserved = supply_.pages.reserved_bytes();
  const std::size_t threshold = std::min(settings().release_threshold.value_or(reserved), reserved);
  const std::size_t allowed = retention_ ? retention_->allowance(in_use) : in_use + threshold;
  const std::size_t above_initial = reserved - std::min(reserved, settings().initial);
  return std::min(reserved - std::min(reserved, allowed),
                  align_down(above_initial, settings().traits.exact ? 1 : page_bytes));
}

void PoolState::trim() noexcept {
  if (device().lost_in_fork()) return;
  // The caller's own work has succeeded, so a driver's failure is left for the next `collect` to report.
  succeeds([&] {
    if (!settings().traits.poisoned && excess_bytes() == 0) return;
    if (settings().release_threshold && !in_stream_callback()) {
      // No synchronisation completes an affine stream's frees.
      std::vector<Mark> marks = pending_marks();
      std::erase_if(marks, [](const Mark& each) { return !each.timeline->affine(); });
      storage_.poll(marks);
    }
    {
      const Locked guard{storage_.lock};
      storage_.retire();
    }
    if ((in_stream_callback() && !settings().traits.process_memory) || device().capturing()) return;
    // A free does not wait for another thread's driver call, since the next free will trim. Under `Retention`
    // it may not, so there this one waits.
    if (retention_) {
      supply_.pages.mutex.lock();
    } else if (!supply_.pages.mutex.try_lock()) {
      return;
    }
    const Locked supplying{supply_.pages.mutex, std::adopt_lock};
    const std::size_t bytes = closed() ? 0 : excess_bytes();
    if (bytes == 0) return;
    const std::size_t released = supply_.shrink(bytes);
    if (!retention_) return;
    retention_->after_trim(released);
    if (bytes > released + Retention::spare_bytes) supply_.discard_gaps();
  });
}

void PoolState::trim_thoroughly() noexcept {
  trim();
  if (device().lost_in_fork() || excess_bytes() == 0) return;
  // The quarantine is the purpose of checked mode, so only a threshold that the user set empties it.
  if (succeeds([&] { retention_ ? storage_.flush_caches() : flush(true); })) trim();
}

}  // namespace forebay::detail
