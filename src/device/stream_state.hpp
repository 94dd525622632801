#pragma once

#include <forebay/event.hpp>
#include <forebay/graph.hpp>
#include <forebay/stream.hpp>

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/biased_ref_count.hpp"
#include "base/counted.hpp"
#include "device/device_state.hpp"
#include "device/timeline.hpp"

struct forebay_stream {
  forebay::detail::BiasedRefCount references;
};

namespace forebay::detail {

/// What orders an allocation or a free that is made on a stream now.
struct Position {
  Timeline* timeline{};
  /// In a capture: holds the blocks that the graph frees but did not allocate, so that it cannot reuse them.
  Timeline* graph_inputs{};
  /// In a declared capture: the work that the stream had been given before.
  Timeline* before_capture{};

  [[nodiscard]] bool capturing() const noexcept { return graph_inputs != nullptr; }
};

struct Capture {
  GraphMemory memory;
  Position position;
};

class CallbackFailure;
class Step;

/// What a queued function may do to managed memory. Forebay's own declare all that they touch.
enum class Touches : std::uint8_t { declared, anything };

class StreamState final : public forebay_stream {
 public:
  enum class Origin : std::uint8_t { created, device_default, wrapped, borrowed, affine };

  StreamState(DeviceState& device, NativeStream native, Origin origin);
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;
  ~StreamState();

  [[nodiscard]] DeviceState& device() const noexcept { return device_; }
  /// For the back end. Unlike `hand_out`, this does not let unseen work in.
  [[nodiscard]] NativeStream native() const noexcept { return native_; }
  /// For an idle default stream whose handle nobody has. No other thread may be using it.
  void replace_native(NativeStream native) { timeline_.follow(native_ = native, shared_default_); }
  [[nodiscard]] NativeStream hand_out();
  /// What `callback_stream_of` gives for its callbacks. No other stream has it while any of them is queued.
  [[nodiscard]] const void* identity() const noexcept { return failure_.get(); }
  [[nodiscard]] bool is_calling_thread() const noexcept { return calling_thread_; }
  [[nodiscard]] bool owned() const noexcept {
    return origin_ == Origin::created || origin_ == Origin::device_default;
  }
  [[nodiscard]] bool wrapped() const noexcept { return origin_ == Origin::wrapped; }
  [[nodiscard]] bool borrowed() const noexcept { return origin_ == Origin::borrowed; }
  [[nodiscard]] bool affine() const noexcept { return origin_ == Origin::affine; }
  [[nodiscard]] bool in_capture_scope() const noexcept { return !borrowed() && plain_timeline() == nullptr; }
  /// The same, or the driver knows of a capture that it is in or would invalidate.
  [[nodiscard]] bool captured() const;

  /// Null if the stream is borrowed or in a capture scope. Otherwise it is the whole `Position`.
  [[nodiscard]] Timeline* plain_timeline() const noexcept { return plain_.load(std::memory_order_acquire); }
  /// The same if it numbers this stream's own queue, which an affine stream's does not.
  [[nodiscard]] Timeline* own_timeline() const noexcept { return affine() ? nullptr : plain_timeline(); }
  [[nodiscard]] Position position(CallCounter& calls);
  /// The same, with the timeline's open number sure to follow all the work queued so far.
  [[nodiscard]] Position position_after_work(CallCounter& calls);

  /// Runs `enqueue`, which gives the back end work for this stream.
  template <class Enqueue>
  void submit(const Enqueue& enqueue) {
    const Timeline::Submission submission{calling_thread_ ? nullptr : plain_timeline()};
    enqueue();
  }
  void call(std::function<void()> function, Touches touches = Touches::declared);
  void launch(std::function<void()> function, std::vector<Range> ranges);
  [[nodiscard]] Event record();
  void wait(const std::shared_ptr<BackendEvent>& event);
  void synchronize();
  /// Null unless a callback has thrown since this was last asked.
  [[nodiscard]] std::unique_ptr<CallbackError> take_callback_failure() noexcept;

  void begin_capture(const GraphMemory& memory);
  void end_capture();

  [[nodiscard]] std::optional<Capture> declared_capture();
  /// Of a borrowed stream, from the driver. A scope on another handle of the stream names its memory.
  [[nodiscard]] std::optional<Capture> reported_capture();

 private:
  std::function<void()> as_callback(std::function<void()> function, std::shared_ptr<Step> step = {}) const;
  [[nodiscard]] std::shared_ptr<Step> new_step(Touches touches) const;
  void shield_earlier_frees() const;
  void record_last_event() noexcept;

  std::atomic<Timeline*> plain_{};
  DeviceState& device_;
  NativeStream native_;
  const Origin origin_;
  const bool calling_thread_;
  const bool shared_default_;
  const std::shared_ptr<CallbackFailure> failure_;
  const std::uint64_t borrowed_id_;
  Timeline& timeline_;
  SpinLock capture_lock_;
  std::optional<Capture> capture_;
};

[[nodiscard]] inline StreamState& state_of(forebay_stream* stream) noexcept {
  return *static_cast<StreamState*>(stream);
}

[[nodiscard]] inline StreamState& state_of(const Stream& stream) noexcept {
  return state_of(stream.c_handle());
}

/// Hears that the host has waited for a stream or an event, so that frees may have become complete.
class SynchronizationObserver {
 public:
  virtual void on_synchronization() noexcept = 0;

 protected:
  ~SynchronizationObserver() = default;

 private:
  friend void observe_synchronization(SynchronizationObserver& observer) noexcept;
  friend void report_synchronization() noexcept;
  SynchronizationObserver* next_observer_{};
};

/// The observer must never be destroyed. Later ones hear first.
void observe_synchronization(SynchronizationObserver& observer) noexcept;
void report_synchronization() noexcept;

}  // namespace forebay::detail
