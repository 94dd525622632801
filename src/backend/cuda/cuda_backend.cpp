#include "backend/cuda/cuda_backend.hpp"

#include <map>
#include <mutex>
#include <thread>
#include <tuple>

#include "base/fail.hpp"
#include "base/immortal.hpp"

namespace forebay::detail::cuda {
namespace {

CUstream as_cuda(NativeStream stream) noexcept {
  return static_cast<CUstream>(stream);
}

/// Ids for streams that are being captured, since `cuStreamGetId` would fail and invalidate the capture. A
/// handle names the same stream throughout one capture. Giving one stream a second id only costs it some
/// reuse.
class CapturedStreamIds {
 public:
  std::uint64_t of(CUstream stream, std::uint64_t capture_id) {
    const std::thread::id thread =
        stream == CU_STREAM_PER_THREAD ? std::this_thread::get_id() : std::thread::id{};
    const std::scoped_lock lock{mutex_};
    if (ids_.size() > max_remembered) ids_.erase(ids_.begin());
    return ids_.try_emplace({capture_id, address_of(stream), thread}, ++last_).first->second;
  }

 private:
  static constexpr std::size_t max_remembered = 1024;

  std::mutex mutex_;
  std::map<std::tuple<std::uint64_t, Address, std::thread::id>, std::uint64_t> ids_;
  std::uint64_t last_ = std::uint64_t{1} << 63;  // Far above the driver's count.
};

}  // namespace

CudaBackend::CudaBackend(const Driver& driver, DeviceFacts facts, bool callback_threads)
    : description_{std::move(facts.description)},
      context_{driver, facts.device, std::move(facts.name)},
      device_memory_{context_, std::move(facts.memory)},
      pinned_memory_{context_},
      events_{context_},
      host_calls_{callback_threads},
      copies_{context_, events_, host_calls_, pinned_memory_} {}

StreamAbilities CudaBackend::stream_abilities() const noexcept {
  return {.graphs = true,
          .default_is_shared = true,
          .barriers = true,
          .barrier_events = context_.driver().is_12_5_or_later(),
          .barriers_cover_peers = device_memory_.has_peers()};
}

MemorySource& CudaBackend::memory(MemoryKind kind) noexcept {
  if (kind == MemoryKind::pinned) return pinned_memory_;
  return device_memory_;
}

void CudaBackend::begin_use() {
  if (driver_is_gone()) return;
  std::call_once(used_, [&] {
    for (CudaBackend* each : devices_) each->device_memory_.admit(context_.device());
  });
}

NativeStream CudaBackend::default_stream() {
  begin_use();
  return CU_STREAM_LEGACY;
}

// Non-blocking, so that it neither waits for the legacy stream nor, while captured, makes that unusable.
NativeStream CudaBackend::create_stream() {
  begin_use();
  CUstream stream = nullptr;
  Current{context_}.call(&Driver::stream_create, &stream, unsigned{CU_STREAM_NON_BLOCKING});
  return stream;
}

void CudaBackend::destroy_stream(NativeStream stream) noexcept {
  succeeds([&] {
    context_.release([&](Current& current) { current.call(&Driver::stream_destroy, as_cuda(stream)); });
  });
}

NativeStream CudaBackend::accept_stream(NativeStream stream) {
  begin_use();
  if (stream == nullptr) return CU_STREAM_LEGACY;
  if (stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) return stream;
  context_.unless_gone([&](Current& current) {
    // Asking about a captured stream would invalidate its capture, so it is taken on trust.
    if (current.capture_of(as_cuda(stream)).state != CaptureStatus::State::none) return;
    unsigned long long id = 0;
    current.call(&Driver::stream_id, as_cuda(stream), &id);
    std::atomic<std::uint64_t>& accepted = accepted_[id % accepted_.size()];
    if (accepted.load(std::memory_order_relaxed) == id + 1) return;
    CUcontext owner = nullptr;
    // Only the later form gives the primary context of a green context's stream.
    if (void* green = nullptr; context_.driver().is_12_5_or_later()) {
      current.call(&Driver::stream_contexts, as_cuda(stream), &owner, &green);
    } else {
      current.call(&Driver::stream_context, as_cuda(stream), &owner);
    }
    if (owner != context_.handle()) {
      fail(ErrorCode::invalid_argument,
           "the stream {} is not of {}'s primary context; name the device that it was created on",
           static_cast<const void*>(stream), context_.name());
    }
    accepted.store(id + 1, std::memory_order_relaxed);
  });
  return stream;
}

bool CudaBackend::is_per_thread(NativeStream stream) const noexcept {
  return stream == CU_STREAM_PER_THREAD;
}

std::uint64_t CudaBackend::stream_id(NativeStream stream) {
  std::uint64_t ours = 0;
  context_.unless_gone([&](Current& current) {
    const Capture capture = current.capture_of(as_cuda(stream));
    if (capture.active()) ours = immortal<CapturedStreamIds>().of(as_cuda(stream), capture.id);
    if (capture.state != CaptureStatus::State::none) return;
    unsigned long long id = 0;
    current.call(&Driver::stream_id, as_cuda(stream), &id);
    ours = id + 1;  // The driver may count from 0, which here means unknown.
  });
  return ours;
}

CaptureStatus CudaBackend::capture_status(NativeStream stream) {
  Capture capture;
  context_.unless_gone([&](Current& current) { capture = current.capture_of(as_cuda(stream)); });
  return {capture.state, capture.id};
}

bool CudaBackend::keep_for_graph(NativeStream stream, const std::shared_ptr<void>& object) {
  Current current{context_};
  const Capture capture = current.capture_of(as_cuda(stream));
  if (capture.graph != nullptr) give_to_graph(current, capture.graph, [object] {});
  return capture.graph != nullptr;
}

std::shared_ptr<BackendEvent> CudaBackend::record(NativeStream stream) {
  return events_.record(as_cuda(stream));
}

bool CudaBackend::wait(NativeStream stream, const std::shared_ptr<BackendEvent>& event) {
  return events_.wait(as_cuda(stream), *event);
}

void CudaBackend::synchronize(NativeStream stream) {
  context_.unless_gone([&](Current& current) {
    if (current.prepare(as_cuda(stream)).active()) {
      fail(ErrorCode::invalid_state,
           "{}: a stream cannot be synchronised while it is captured; end the capture", context_.name());
    }
    current.call(&Driver::stream_synchronize, as_cuda(stream));
  });
}

void CudaBackend::call(NativeStream stream, std::function<void()> function) {
  Current current{context_};
  const Capture capture = current.prepare(as_cuda(stream));
  if (managed_memory_.needs_idle_device() && !capture.active()) {
    // The stream counts as idle during the driver's callback, but not while it waits for a thread of ours.
    call_on_driver_thread(current, as_cuda(stream), std::move(function));
  } else {
    host_calls_.call(current, as_cuda(stream), capture, std::move(function));
  }
}

bool CudaBackend::reaches(const Operand& operand) const noexcept {
  if (Backend::reaches(operand)) return true;
  auto* const peer = dynamic_cast<CudaBackend*>(operand.owner);
  return peer != nullptr && peer->device_memory_.open_to(context_);
}

void CudaBackend::copy(NativeStream stream, const Operand& to, const Operand& from, std::size_t bytes) {
  copies_.copy(as_cuda(stream), to, from, bytes);
}

void CudaBackend::fill(NativeStream stream, const Operand& to, std::uint8_t value, std::size_t bytes) {
  copies_.fill(as_cuda(stream), to, value, bytes);
}

}  // namespace forebay::detail::cuda
