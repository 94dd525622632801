#include <forebay/stream.hpp>

#include <utility>

#include "base/fail.hpp"
#include "device/event_state.hpp"
#include "device/operand.hpp"
#include "device/stream_state.hpp"
#include "device/waits.hpp"

namespace forebay {
namespace {

using detail::state_of;
using detail::StreamState;
using Reference = detail::Counted<forebay_stream>;

Reference create_stream(detail::DeviceState& device) {
  device.require_driver("create a stream");
  const detail::NativeStream native = device.backend().create_stream();
  try {
    return {new StreamState{device, native, StreamState::Origin::created}};
  } catch (...) {
    device.backend().destroy_stream(native);
    throw;
  }
}

Stream foreign_stream(const Device& device, void* native_handle, StreamState::Origin origin) {
  detail::DeviceState& state = device.state();
  state.require_driver("use a native stream");
  detail::Backend& backend = state.backend();
  const detail::NativeStream native = backend.accept_stream(native_handle);
  // A wrapper's last event could not be recorded on a shared default stream while another stream is captured.
  const detail::StreamAbilities abilities = backend.stream_abilities();
  const bool wraps_shared = abilities.default_is_shared && origin == StreamState::Origin::wrapped;
  const bool affine = origin == StreamState::Origin::affine;
  if (!affine && (abilities.default_is_calling_thread || wraps_shared) &&
      native == backend.default_stream()) {
    return device.default_stream();
  }
  // Null names the default stream without anyone having asked for its handle.
  if (native_handle == nullptr) static_cast<void>(state.default_stream().hand_out());
  if (!affine && backend.is_per_thread(native)) origin = StreamState::Origin::borrowed;
  return Stream{Reference{new StreamState{state, native, origin}}};
}

}  // namespace

Stream::Stream(const Device& device) : Handle{create_stream(device.state())} {}

Stream Stream::wrap(const Device& device, void* native_handle) {
  return foreign_stream(device, native_handle, StreamState::Origin::wrapped);
}

Stream Stream::borrow(const Device& device, void* native_handle) {
  return foreign_stream(device, native_handle, StreamState::Origin::borrowed);
}

Stream Stream::affine(const Device& device, void* native_handle) {
  device.state().require_barriers("make an affine stream");
  return foreign_stream(device, native_handle, StreamState::Origin::affine);
}

Device Stream::device() const noexcept {
  return Device{state_of(*this).device()};
}

void* Stream::native_handle() const {
  return state_of(*this).hand_out();
}

void Stream::call(std::function<void()> function) const {
  state_of(*this).call(std::move(function), detail::Touches::anything);
}

void Stream::launch(std::function<void()> function, const std::vector<Range>& reads,
                    const std::vector<Range>& writes) const {
  StreamState& stream = state_of(*this);
  stream.device().require_driver("launch");
  std::vector<Range> ranges;
  std::vector<detail::Place> places;
  std::size_t read_count = 0;
  for (const auto* declared : {&reads, &writes}) {
    read_count = ranges.size();
    for (const Range& range : *declared) {
      if (range.bytes == 0) continue;
      places.push_back(detail::resolve(range.data, range.bytes, "launch on"));
      ranges.push_back(range);
    }
  }
  std::vector<std::unique_ptr<detail::Loan>> loans;
  if (function && stream.device().backend().stream_abilities().launch) {
    for (std::size_t index = 0; index < places.size(); ++index) {
      if (!places[index].managed) continue;
      const detail::Purpose purpose{.writes = index >= read_count, .launch = true};
      loans.push_back(detail::borrow_if_managed(places[index], ranges[index].bytes, purpose, *this));
    }
  }
  if (detail::WorkObserver* observer = detail::work_observer(); observer != nullptr && function) {
    observer->on_work(stream, "launch", std::span{ranges}.first(read_count),
                      std::span{ranges}.subspan(read_count));
  }
  stream.launch(std::move(function), std::move(ranges));
  for (const detail::Place& place : places) detail::keep_if_foreign(place, stream);
}

Event Stream::record() const {
  return state_of(*this).record();
}

void Stream::wait(const Event& event) const {
  event.c_handle()->device.require_present("wait for an event");
  StreamState& stream = state_of(*this);
  const detail::Mark awaited = event.c_handle()->mark;
  const detail::Activity blocked{stream.is_calling_thread() ? awaited : detail::Mark{}};
  stream.wait(event.c_handle()->event);
  detail::note_stream_wait(detail::queue_timeline(stream), awaited);
  if (const auto& point = event.c_handle()->point) detail::work_observer()->on_stream_wait(stream, *point);
}

void Stream::synchronize() const {
  state_of(*this).synchronize();
}

}  // namespace forebay
