#pragma once

#include <functional>
#include <vector>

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

}  // namespace forebay::detail
