#include "pool/teardown.hpp"

#include <algorithm>
#include <chrono>
#include <new>

#include "base/fail.hpp"
#include "pool/group_state.hpp"
#include "pool/registry.hpp"

namespace forebay::detail {
namespace {

// Long enough that the memory is nearly always released when the destructor returns, but bounded so that it
// cannot hang.
constexpr std::chrono::seconds longest_wait{1};

}  // namespace

void Teardown::begin() noexcept {
  const auto only_time_is_needed = [&] {
    return pool_.closed() && !pool_.device().capturing() &&
           std::all_of(work_.begin(), work_.end(),
                       [](const Mark& each) { return each.done() || each.timeline->waitable(); });
  };
  const auto deadline = std::chrono::steady_clock::now() + longest_wait;
  for (BackOff back_off; !in_stream_callback(); back_off.pause()) {
    if (try_finish()) return;
    // Inside another task, a wait would stall the queue.
    if (this_thread().in_clean_up || !only_time_is_needed() || std::chrono::steady_clock::now() >= deadline)
      break;
  }
  defer(*this);
}

// NOLINTNEXTLINE(bugprone-exception-escape): the registry holds a `shared_ptr` to the pool until this ends
bool Teardown::try_finish() noexcept {
  const std::shared_ptr<PoolState> pool = pool_.shared_from_this();
  succeeds([&] { pool->set_handler({}); });
  // The parent's memory is not this process's to release.
  if (pool->device().lost_in_fork()) return true;
  if (!pool->closed() && !succeeds([&] { pool->close(work_); })) return false;
  if (!try_release()) return false;
  unregister_pool(*pool);
  return true;
}

std::vector<Mark> Teardown::pending_marks() const {
  std::vector<Mark> marks = work_;
  std::erase_if(marks, [](const Mark& each) { return each.done() || !each.timeline->waitable(); });
  return marks;
}

std::optional<std::size_t> Teardown::try_release() noexcept {
  const auto done = [&](const Mark& each) { return is_done(each); };
  if (pool_.device().capturing() || !std::all_of(work_.begin(), work_.end(), done)) return std::nullopt;
  if (Checking* const checking = pool_.checking()) checking->checker().before_release();
  succeeds([&] {
    for (const auto& each : groups_of(pool_)) each->forget_contents();
  });
  return pool_.supply().release_all();
}

bool Teardown::is_done(const Mark& mark) noexcept {
  CallCounter& calls = pool_.storage().driver_calls;
  bool done = false;
  const auto ask = [&] {
    try {
      // Without barrier events, only a blocking wait can tell.
      if (mark.timeline->affine() && !pool_.device().backend().stream_abilities().barrier_events) {
        mark.timeline->wait(mark.sequence, calls);
      }
      done = mark.timeline->poll(mark.sequence, calls);
    } catch (const std::bad_alloc&) {
      done = false;  // A lack of host memory says nothing about the work.
    }
  };
  // A driver that goes on failing has lost its device, and the work with it.
  return !succeeds_with_retries(ask) || done;
}

}  // namespace forebay::detail
