#include <forebay/copy.hpp>

#include <algorithm>
#include <memory>

#include "base/fail.hpp"
#include "device/lookup.hpp"
#include "device/operand.hpp"
#include "device/work_observer.hpp"

namespace forebay {
namespace {

using detail::Place;
using detail::state_of;
using detail::StreamState;

/// Queues work in the stream's order, on a stream of `device` if that is another one. `keep` lasts until the
/// work has run.
template <class Enqueue>
void queue_on(detail::DeviceState& device, const Stream& stream, const Enqueue& enqueue,
              const std::shared_ptr<void>& keep = {}) {
  const bool detour = &device != &state_of(stream).device();
  const Stream worker = detour ? Stream{Device{device}} : stream;
  if (detour) worker.wait(stream.record());
  StreamState& state = state_of(worker);
  state.submit([&] { enqueue(device.backend(), state.native()); });
  try {
    if (keep) state.call([keep] {});
    if (detour) stream.wait(worker.record());
  } catch (...) {
    // Nothing else orders the work that is already queued.
    detail::succeeds([&] { worker.synchronize(); });
    throw;
  }
}

/// The device that can copy between two places, the stream's by preference; null if none can.
detail::DeviceState* copier(const Place& to, const Place& from, const Stream& stream) noexcept {
  for (detail::DeviceState* each : {&state_of(stream).device(), to.device, from.device}) {
    if (each != nullptr && each->backend().reaches(to.operand) && each->backend().reaches(from.operand)) {
      return each;
    }
  }
  return nullptr;
}

void queue_copy(const Place& to, const Place& from, std::size_t bytes, const Stream& stream,
                const std::shared_ptr<void>& keep = {}) {
  if (detail::DeviceState* device = copier(to, from, stream)) {
    const auto enqueue = [&](detail::Backend& backend, detail::NativeStream native) {
      backend.copy(native, to.operand, from.operand, bytes);
    };
    queue_on(*device, stream, enqueue, keep);
    return;
  }
  const std::shared_ptr<void> staging = std::make_unique_for_overwrite<std::byte[]>(bytes);
  const Place between{{staging.get()}};
  queue_copy(between, from, bytes, stream, staging);
  queue_copy(to, between, bytes, stream, staging);
}

void announce(const Stream& stream, std::string_view work, Range read, Range written) {
  if (detail::WorkObserver* observer = detail::work_observer()) {
    observer->on_work(state_of(stream), work, {&read, read.bytes != 0 ? 1U : 0U}, {&written, 1});
  }
}

}  // namespace

void copy(void* to, const void* from, std::size_t bytes, const Stream& stream) {
  if (bytes == 0) return;
  state_of(stream).device().require_driver("queue a copy");
  Place target = detail::resolve(to, bytes, "copy to");
  Place source = detail::resolve(from, bytes, "copy from");
  const auto [low, high] = std::minmax({detail::address_of(to), detail::address_of(from)});
  if (high - low < bytes) {
    detail::fail(ErrorCode::invalid_argument,
                 "cannot copy {} bytes from {} to {}: the two overlap; copy through a third block", bytes,
                 from, static_cast<const void*>(to));
  }
  const auto source_loan = detail::borrow_if_managed(source, bytes, {}, stream);
  const auto target_loan = detail::borrow_if_managed(target, bytes, {.writes = true}, stream);
  announce(stream, "copy", {from, bytes}, {to, bytes});
  queue_copy(target, source, bytes, stream);
  detail::keep_if_foreign(target, state_of(stream));
  detail::keep_if_foreign(source, state_of(stream));
}

void copy(void* to, const void* from, std::size_t bytes) {
  copy(to, from, bytes, detail::default_stream_of(to, from));
}

std::size_t detail::bytes_to_copy(std::size_t to_bytes, std::size_t from_bytes) {
  if (to_bytes != from_bytes) {
    fail(ErrorCode::invalid_argument,
         "cannot copy {} bytes to a place of {} bytes: the two sides must be the same size; pass a span of "
         "the "
         "larger one",
         from_bytes, to_bytes);
  }
  return to_bytes;
}

void fill(void* to, std::uint8_t value, std::size_t bytes, const Stream& stream) {
  if (bytes == 0) return;
  state_of(stream).device().require_driver("queue a fill");
  Place target = detail::resolve(to, bytes, "fill");
  const auto loan = detail::borrow_if_managed(target, bytes, {.writes = true}, stream);
  announce(stream, "fill", {}, {to, bytes});
  queue_on(*copier(target, target, stream), stream,
           [&](detail::Backend& backend, detail::NativeStream native) {
             backend.fill(native, target.operand, value, bytes);
           });
  detail::keep_if_foreign(target, state_of(stream));
}

void fill(void* to, std::uint8_t value, std::size_t bytes) {
  fill(to, value, bytes, detail::default_stream_of(to, nullptr));
}

}  // namespace forebay
