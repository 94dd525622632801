#pragma once

#include <forebay/stream.hpp>

#include <functional>
#include <memory>
#include <span>
#include <string_view>

namespace forebay::detail {

class DeviceState;
class StreamState;

/// The observer's own note of what comes before a point in a stream's work.
struct WorkPoint;

/// Hears what a program queues and how it orders that. It does not hear of the pools' own events and waits,
/// which depend on timing. No lock is held, and only the host running out of memory makes a member throw.
class WorkObserver {
 public:
  /// Just before it is queued. `work` is "copy", "fill" or "launch".
  virtual void on_work(StreamState& stream, std::string_view work, std::span<const Range> reads,
                       std::span<const Range> writes) = 0;
  /// Just before it is queued, and after the `on_work` of a launch.
  virtual void on_function(const StreamState& stream, const std::function<void()>& function) = 0;
  /// The block orders the work on it by itself, as a pipe does.
  virtual void on_self_ordering(const void* block) = 0;
  /// The range is in a pool's memory, but not within a live block. `action` completes "cannot ... 0x1234".
  virtual void on_refusal(Range range, std::string_view action) = 0;

  /// The end of the work queued so far: of one stream, or of all that a device has had.
  [[nodiscard]] virtual std::shared_ptr<const WorkPoint> end_of(StreamState& stream) = 0;
  [[nodiscard]] virtual std::shared_ptr<const WorkPoint> end_of(DeviceState& device) = 0;
  virtual void on_stream_wait(StreamState& stream, const WorkPoint& point) = 0;
  /// The program has learnt that the point is passed.
  virtual void on_host_wait(const WorkPoint& point) noexcept = 0;
  /// Its native stream is about to be destroyed.
  virtual void on_stream_end(StreamState& stream) noexcept = 0;

 protected:
  ~WorkObserver() = default;
};

/// The process has at most one observer, which is never destroyed.
void observe_work(WorkObserver& observer) noexcept;
/// Null but in checked mode.
[[nodiscard]] WorkObserver* work_observer() noexcept;

/// Null if nobody observes.
template <class Source>
[[nodiscard]] std::shared_ptr<const WorkPoint> observed_end_of(Source& source) {
  WorkObserver* const observer = work_observer();
  return observer != nullptr ? observer->end_of(source) : nullptr;
}

inline void report_host_wait(const std::shared_ptr<const WorkPoint>& point) noexcept {
  if (point) work_observer()->on_host_wait(*point);
}

}  // namespace forebay::detail
