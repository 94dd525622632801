#include <forebay/device.hpp>
#include <forebay/error.hpp>

#include "base/fail.hpp"
#include "device/device_state.hpp"
#include "device/embedder.hpp"
#include "device/stream_state.hpp"
#include "device/work_observer.hpp"

namespace forebay {

const std::string& Device::name() const noexcept {
  return state_->name();
}

const std::string& Device::description() const noexcept {
  return state_->description();
}

Abilities Device::abilities() const noexcept {
  const detail::MemoryAbilities memory = state_->backend().memory(MemoryKind::device).abilities();
  const detail::StreamAbilities streams = state_->backend().stream_abilities();
  return {.virtual_memory = memory.virtual_memory,
          .host_accessible = memory.host_accessible,
          .launch = streams.launch,
          .graphs = streams.graphs,
          .alignment = memory.alignment,
          .largest_allocation = memory.largest_allocation};
}

MemoryInfo Device::memory_info() const {
  state_->require_driver("ask how much memory is free");
  return state_->backend().memory(MemoryKind::device).info();
}

Stream Device::default_stream() const {
  return Stream{&state_->default_stream()};
}

void Device::synchronize() const {
  state_->require_driver("synchronise");
  // It reports a failed device, even to a program whose other streams are all wrapped.
  static_cast<void>(state_->default_stream());
  const auto point = detail::observed_end_of(*state_);
  // Events cover the streams that are gone and the wrapped ones. They come first, since a callback's error
  // would cut the wait short.
  detail::CallCounter calls;
  for (const detail::Mark& mark : state_->unfinished_work()) mark.timeline->wait(mark.sequence, calls);
  detail::report_host_wait(point);
  for (const Stream& stream : state_->owned_streams()) {
    if (!detail::state_of(stream).in_capture_scope()) stream.synchronize();
  }
  detail::report_synchronization();
  if (const auto failure = state_->take_callback_failure()) throw detail::CallbackError{*failure};
}

void Device::synchronize_all() const {
  state_->require_driver("synchronise");
  state_->require_barriers("wait for other libraries' streams");
  detail::Barriers& barriers = state_->barriers();
  detail::CallCounter calls;
  const auto wait = [&] {
    const auto event = detail::embedder().interruptible() ? barriers.record(calls) : nullptr;
    if (event) detail::await_event(*event);
    return event || barriers.block(calls);
  };
  if (state_->capture_under_way() || !wait()) {
    detail::fail(ErrorCode::invalid_state,
                 "cannot wait for all of {} during a graph capture, which that would invalidate; end the "
                 "capture first",
                 name());
  }
  synchronize();
}

void Device::ensure_context() const {
  state_->require_driver("make a context current");
  state_->backend().ensure_context();
}

}  // namespace forebay
