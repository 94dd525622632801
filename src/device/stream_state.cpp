#include "device/stream_state.hpp"

#include <exception>
#include <string>
#include <utility>

#include "base/fail.hpp"
#include "device/deferred.hpp"
#include "device/embedder.hpp"
#include "device/event_state.hpp"
#include "device/graph_state.hpp"
#include "device/waits.hpp"

namespace forebay::detail {

/// The first thing that a stream's callbacks threw since it was last synchronised.
class CallbackFailure {
 public:
  CallbackFailure() = default;
  CallbackFailure(const CallbackFailure&) = delete;
  CallbackFailure& operator=(const CallbackFailure&) = delete;
  ~CallbackFailure() {
    if (const auto unreported = take()) succeeds([&] { warn(unreported->what()); });
  }

  /// Call it while handling the exception.
  void set(const char* what) noexcept {
    succeeds([&] {
      auto* error = new CallbackError{text("a stream callback threw: {}", what)};
      CallbackError* none = nullptr;
      if (!first_.compare_exchange_strong(none, error)) delete error;
    });
  }

  std::unique_ptr<CallbackError> take() noexcept {
    return std::unique_ptr<CallbackError>{first_.exchange(nullptr)};
  }

 private:
  std::atomic<CallbackError*> first_{};
};

namespace {

std::atomic<SynchronizationObserver*> newest_observer;

}  // namespace

void observe_synchronization(SynchronizationObserver& observer) noexcept {
  observer.next_observer_ = newest_observer.load();
  while (!newest_observer.compare_exchange_weak(observer.next_observer_, &observer)) {
  }
}

void report_synchronization() noexcept {
  for (auto* each = newest_observer.load(); each != nullptr; each = each->next_observer_) {
    each->on_synchronization();
  }
}

StreamState::StreamState(DeviceState& device, NativeStream native, Origin origin)
    : device_{device},
      native_{native},
      origin_{origin},
      calling_thread_{(origin == Origin::device_default || origin == Origin::affine) &&
                      device.backend().stream_abilities().default_is_calling_thread &&
                      native == device.backend().default_stream()},
      shared_default_{(origin == Origin::device_default || origin == Origin::wrapped) &&
                      device.backend().stream_abilities().default_is_shared &&
                      native == device.backend().default_stream()},
      failure_{std::make_shared<CallbackFailure>()},
      borrowed_id_{borrowed() ? device.backend().stream_id(native) : 0},
      timeline_{borrowed_id_ != 0 ? device.borrow_timeline(borrowed_id_) : device.acquire_timeline()} {
  if (borrowed()) return;
  // First, so that if it throws no timeline is left following the stream.
  device.add_stream(*this);
  if (affine()) {
    timeline_.follow_device(device.barriers(), native == device.backend().default_stream());
  } else {
    timeline_.follow(native, shared_default_);
  }
  if (wrapped() || affine() || shared_default_) timeline_.expose();
  plain_ = &timeline_;
}

StreamState::~StreamState() {
  if (in_capture_scope()) succeeds([&] { end_capture(); });
  if (!borrowed()) {
    device_.remove_stream(*this);
    affine() ? timeline_.seal() : record_last_event();
  }
  if (origin_ == Origin::created) {
    if (WorkObserver* observer = work_observer()) observer->on_stream_end(*this);
    device_.backend().destroy_stream(native_);
  }
  if (borrowed_id_ != 0) {
    device_.return_timeline(borrowed_id_);
  } else {
    device_.release_timeline(timeline_);
  }
}

// Without that event nothing could ever tell that this stream's frees are complete.
void StreamState::record_last_event() noexcept {
  const auto record = [&] { timeline_.stop_following(false); };
  if (succeeds_with_retries(record) && timeline_.closed() >= timeline_.open()) return;
  // If this fails too, the device is lost, and its work with it.
  succeeds([&] { device_.backend().synchronize(native_); });
  timeline_.complete(timeline_.close_for_synchronize());
  timeline_.renew();
}

NativeStream StreamState::hand_out() {
  if (Timeline* timeline = plain_timeline(); timeline != nullptr && !calling_thread_) timeline->expose();
  return native_;
}

bool StreamState::captured() const {
  Backend& backend = device_.backend();
  return in_capture_scope() || (backend.stream_abilities().graphs &&
                                backend.capture_status(native_).state != CaptureStatus::State::none);
}

Position StreamState::position(CallCounter& calls) {
  if (Timeline* timeline = plain_timeline()) return {timeline};
  if (borrowed()) {
    if (!device_.backend().stream_abilities().graphs) return {&timeline_};
    device_.require_driver("use a borrowed stream");
    ++calls;
  }
  const std::optional<Capture> capture = borrowed() ? reported_capture() : declared_capture();
  return capture ? capture->position : Position{&timeline_};
}

std::optional<Capture> StreamState::declared_capture() {
  const std::lock_guard guard{capture_lock_};
  return capture_;
}

std::optional<Capture> StreamState::reported_capture() {
  const CaptureStatus status = device_.backend().capture_status(native_);
  if (status.state != CaptureStatus::State::capturing) return std::nullopt;
  if (std::optional<Capture> declared = device_.declared_capture(native_)) return declared;
  const GraphMemory memory = graph_of_capture(device_.backend(), native_, status.id);
  return Capture{memory, memory.c_handle()->position_of(device_, borrowed_id_)};
}

Position StreamState::position_after_work(CallCounter& calls) {
  const Position now = position(calls);
  if (borrowed() && !now.capturing()) {
    device_.require_driver("free or use a block on a borrowed stream");
    timeline_.record_on(native_, calls);
  }
  return now;
}

std::function<void()> StreamState::as_callback(std::function<void()> function,
                                               std::shared_ptr<Step> step) const {
  if (!function) fail(ErrorCode::invalid_argument, "cannot queue an empty function on a stream");
  if (WorkObserver* observer = work_observer()) observer->on_function(*this, function);
  const bool replayed = borrowed() || in_capture_scope();
  return [function = std::move(function), step = std::move(step), failure = failure_,
          replayed]() mutable noexcept {
    ThreadState& thread = this_thread();
    ++thread.callback_depth;
    const void* outer = thread.callback_stream.exchange(failure.get());
    std::optional<Activity> running;
    if (step) running.emplace(*step);
    try {
      function();
    } catch (const std::exception& error) {
      failure->set(error.what());
    } catch (...) {
      failure->set("something that is not a std::exception");
    }
    // Handles that it captured go now, while their destructors know not to call the driver. A graph may call
    // it again.
    if (!replayed) function = nullptr;
    running.reset();
    thread.callback_stream = outer;
    if (step) step->note_returned();
    // If the stream has gone, so does the exception, which may hold handles too.
    if (!replayed) failure = nullptr;
    --thread.callback_depth;
  };
}

// What follows may block for long, and an event recorded behind it would hold earlier frees up as long.
void StreamState::shield_earlier_frees() const {
  Timeline* timeline = own_timeline();
  CallCounter calls;
  if (timeline != nullptr) static_cast<void>(timeline->event_after(timeline->open(), calls));
}

// No other stream can be behind the calling thread, or behind a function that is only captured.
std::shared_ptr<Step> StreamState::new_step(Touches touches) const {
  return Step::on(queue_timeline(*this), calling_thread_ || in_capture_scope() ? Touches::declared : touches);
}

void StreamState::call(std::function<void()> function, Touches touches) {
  device_.require_driver("queue a function");
  const auto step = new_step(touches);
  auto callback = as_callback(std::move(function), step);
  shield_earlier_frees();
  submit([&] { device_.backend().call(native_, std::move(callback)); });
  if (step) step->note_queued();
}

void StreamState::launch(std::function<void()> function, std::vector<Range> ranges) {
  const auto step = new_step(ranges.empty() ? Touches::anything : Touches::declared);
  auto callback = as_callback(std::move(function), step);
  submit([&] { device_.backend().launch(native_, std::move(callback), std::move(ranges)); });
  if (step) step->note_queued();
}

Event StreamState::record() {
  device_.require_driver("record an event");
  Timeline* timeline = own_timeline();
  auto point = observed_end_of(*this);
  Timeline::Recorded recorded =
      timeline != nullptr ? timeline->record() : Timeline::Recorded{device_.backend().record(native_)};
  return Event{Counted{new forebay_event{
      {}, device_, std::move(recorded.event), {timeline, recorded.sequence}, std::move(point)}}};
}

void StreamState::wait(const std::shared_ptr<BackendEvent>& event) {
  device_.require_driver("make a stream wait");
  if (calling_thread_ && embedder().interruptible()) await_event(*event);
  shield_earlier_frees();
  submit([&] {
    if (device_.backend().wait(native_, event)) return;
    device_.backend().call(native_, as_callback([event] { event->synchronize(); }));
  });
}

void StreamState::synchronize() {
  device_.require_driver("synchronise a stream");
  if (in_capture_scope()) {
    fail(ErrorCode::invalid_state,
         "cannot synchronise a stream of {} during its capture; end the capture first", device_.name());
  }
  const auto point = observed_end_of(*this);
  // Other streams may still use what an affine one has freed.
  const Sequence sequence = affine() ? 0 : timeline_.close_for_synchronize();
  const Activity blocked{Mark{&timeline_, sequence}};
  const bool idle = calling_thread_ || (!affine() && !borrowed() && Mark{&timeline_, sequence}.done());
  Backend& backend = device_.backend();
  // An event would join a capture that only the driver knows of, where the back end refuses to wait.
  if (!idle && embedder().interruptible() && !captured()) {
    await_event(*backend.record(native_));
  } else {
    backend.synchronize(native_);
  }
  timeline_.complete(sequence);
  report_host_wait(point);
  report_synchronization();
  if (const auto failure = take_callback_failure()) throw CallbackError{*failure};
}

std::unique_ptr<CallbackError> StreamState::take_callback_failure() noexcept {
  return failure_->take();
}

void StreamState::begin_capture(const GraphMemory& memory) {
  device_.require_driver("declare a capture");
  if (borrowed()) {
    fail(ErrorCode::invalid_argument,
         "cannot declare a capture on a borrowed stream, where the driver is asked instead; use "
         "GraphMemory::of during the capture, or wrap the stream");
  }
  if (plain_.exchange(nullptr) == nullptr) {
    fail(ErrorCode::invalid_state,
         "cannot declare a capture on a stream that is in one already; end that first");
  }
  try {
    Position inside = memory.c_handle()->open_scope(device_);
    inside.before_capture = &timeline_;
    device_.barriers().begin_capture();
    const std::lock_guard guard{capture_lock_};
    capture_.emplace(Capture{memory, inside});
  } catch (...) {
    plain_ = &timeline_;
    throw;
  }
  try {
    if (!affine()) timeline_.stop_following(true);
  } catch (...) {
    end_capture();
    throw;
  }
}

void StreamState::end_capture() {
  std::optional<Capture> ended;
  {
    const std::lock_guard guard{capture_lock_};
    ended.swap(capture_);
  }
  if (!ended) fail(ErrorCode::invalid_state, "cannot end a capture on a stream that is not in one");
  if (!affine()) timeline_.follow(native_, shared_default_);
  if (!calling_thread_) timeline_.expose();
  plain_ = &timeline_;
  device_.barriers().end_capture();
  ended->memory.c_handle()->close_scope();
}

void retain(forebay_stream* stream) noexcept {
  stream->references.retain();
}

void release(forebay_stream* stream) noexcept {
  if (!stream->references.release()) return;
  StreamState* state = &state_of(stream);
  if (!state->device().lost_in_fork()) run_outside_callbacks(state->device(), [state] { delete state; });
}

}  // namespace forebay::detail
