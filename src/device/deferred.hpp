#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "device/deferred_task.hpp"
#include "device/stream_state.hpp"

// Clean-up that must follow queued work and may call a driver, so that a stream callback cannot do it.
namespace forebay::detail {

/// Adds the work queued on `stream` so far; in a capture, every launch of the graph too.
void add_marks_of_stream(StreamState& stream, std::vector<Mark>& marks);

/// Adds the work of the further streams that use the block at `address`.
void add_marks_of_uses(Address address, std::vector<Mark>& marks);

/// Runs `action` once the marks are done and `device` is in no capture: now if it can, else in the first
/// synchronisation or on a background thread, whichever sees that first. It never waits. What `action` throws
/// becomes a warning. It is dropped if a fork loses the device, or the process exits first.
void run_after(DeviceState& device, std::vector<Mark> marks, std::function<void()> action);
/// The same once the work that `add_marks_of_stream` names is done.
void run_after(StreamState& stream, std::function<void()> action);
/// The same once `condition` has held, which is polled now, in each synchronisation and by that thread.
void run_when(DeviceState& device, std::function<bool()> condition, std::function<void()> action);

/// Runs clean-up that calls a driver: now, or as above if this thread is in a stream callback. If the host
/// then has no memory, a leak is the safe outcome.
template <class Action>
void run_outside_callbacks(DeviceState& device, const Action& action) noexcept {
  if (!in_stream_callback()) return action();
  succeeds([&] { run_after(device, {}, action); });
}

/// Queues a task that calls `try_finish` until it returns true. Throws `std::bad_alloc`.
template <class Try>
void defer_until(Try try_finish) {
  struct Task final : DeferredTask {
    explicit Task(Try&& given) : attempt{std::move(given)} {}
    bool try_finish() noexcept override {
      if (!attempt()) return false;
      delete this;
      return true;
    }
    Try attempt;
  };
  defer(*new Task{std::move(try_finish)});
}

}  // namespace forebay::detail
