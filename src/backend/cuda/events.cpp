#include "backend/cuda/events.hpp"

#include <atomic>

#include "base/fail.hpp"

namespace forebay::detail::cuda {
namespace {

// Enough for every pending free of a busy program, and little to hold permanently after a burst.
constexpr std::size_t max_spare_events = 4096;

}  // namespace

// Where the driver is gone, no queued work can be waited for, and every event counts as done.
class Events::Event final : public BackendEvent {
 public:
  explicit Event(Events& owner) : owner_{owner} {}
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() override {
    if (handle_ != nullptr) owner_.give_back(handle_);
  }

  void record(Current& current, CUstream stream) {
    capture_ = current.prepare(stream);
    handle_ = owner_.take(current);
    current.call(&Driver::event_record, handle_, stream);
  }

  void record_barrier(Current& current) {
    handle_ = owner_.take(current);
    current.call(&Driver::context_record_event, owner_.context_.handle(), handle_);
  }

  bool done() override { return ask(&Driver::event_query); }
  void synchronize() override { ask(&Driver::event_synchronize); }
  void* native_handle() noexcept override { return handle_; }

  [[nodiscard]] const Capture& capture() const noexcept { return capture_; }

 private:
  bool ask(Function<PFN_cuEventQuery_v2000> Driver::* question) {
    if (done_.load(std::memory_order_acquire)) return true;
    bool finished = true;
    owner_.context_.unless_gone([&](Current& current) {
      if (capture_.active()) {
        fail(
            ErrorCode::invalid_state,
            "{}: an event that was recorded during a capture only orders that capture's streams; to wait for "
            "the graph, record one after its launch",
            owner_.context_.name());
      }
      finished = current.call_unless(CUDA_ERROR_NOT_READY, question, handle_);
    });
    if (finished) done_.store(true, std::memory_order_release);
    return finished;
  }

  Events& owner_;
  CUevent handle_{};
  Capture capture_;
  std::atomic<bool> done_{};
};

Events::Events(Context& context) : context_{context} {}

std::shared_ptr<BackendEvent> Events::record(CUstream stream) {
  auto event = std::make_shared<Event>(*this);
  context_.unless_gone([&](Current& current) { event->record(current, stream); });
  return event;
}

std::shared_ptr<BackendEvent> Events::record_barrier() {
  auto event = std::make_shared<Event>(*this);
  context_.unless_gone([&](Current& current) { event->record_barrier(current); });
  return event;
}

bool Events::wait(CUstream stream, BackendEvent& event) {
  auto* const ours = dynamic_cast<Event*>(&event);
  if (ours == nullptr) return false;
  context_.unless_gone([&](Current& current) {
    const Capture waiting = current.prepare(stream);
    const Capture& recorded = ours->capture();
    if (waiting.active() && !recorded.active() && ours->done()) return;
    const bool leaves_capture = waiting.active() && (!recorded.active() || recorded.id != waiting.id);
    if (leaves_capture || (recorded.active() && stream == CU_STREAM_LEGACY)) {
      fail(ErrorCode::invalid_state,
           "{}: a wait cannot cross the edge of a capture, and the default stream cannot join one; wait "
           "before "
           "the capture begins or after it ends",
           context_.name());
    }
    current.call(&Driver::stream_wait_event, stream, static_cast<CUevent>(ours->native_handle()), 0U);
  });
  return true;
}

CUevent Events::take(Current& current) {
  CUevent event = nullptr;
  if (const std::scoped_lock lock{mutex_}; !spare_.empty()) {
    event = spare_.back();
    spare_.pop_back();
    return event;
  }
  current.call(&Driver::event_create, &event, unsigned{CU_EVENT_DISABLE_TIMING});
  return event;
}

// A pending event may be recorded again: waits that were already queued keep their meaning.
void Events::give_back(CUevent event) noexcept {
  if (driver_is_gone()) return;
  succeeds([&] {
    if (const std::scoped_lock lock{mutex_}; spare_.size() < max_spare_events) {
      spare_.push_back(event);
      return;
    }
    context_.release([&](Current& current) { current.call(&Driver::event_destroy, event); });
  });
}

}  // namespace forebay::detail::cuda
