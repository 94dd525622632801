#include "backend/cuda/context.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"

namespace forebay::detail::cuda {
namespace {

// After these, cuda.h says that the context, or the process, can do no more. Numbers, since older headers
// lack some of the names.
bool kills_context(CUresult result) {
  constexpr std::array sticky{226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};
  return std::find(sticky.begin(), sticky.end(), static_cast<int>(result)) != sticky.end();
}

ErrorCode code_of(CUresult result) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return ErrorCode::out_of_memory;
  const bool about_capture =
      result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED && result <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  return about_capture ? ErrorCode::invalid_state : ErrorCode::driver;
}

}  // namespace

CUcontext Context::handle() {
  require_driver();
  if (dead_) report_death();
  CUcontext handle = handle_.load(std::memory_order_acquire);
  if (handle != nullptr) return handle;

  // Threads that race here get the same context, and a count that is never released anyway.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  const bool relaxed = driver_.exchange_capture_mode.pointer(&mode) == CUDA_SUCCESS;
  const CUresult result = driver_.context_retain.pointer(&handle, device_);
  if (relaxed) driver_.exchange_capture_mode.pointer(&mode);
  check(driver_.context_retain.name, result);
  handle_.store(handle, std::memory_order_release);
  return handle;
}

void Context::ensure_current() {
  require_driver();
  CUcontext found = nullptr;
  check(driver_.context_current.name, driver_.context_current.pointer(&found));
  // On an empty stack this is what cuCtxSetCurrent does.
  if (found == nullptr) check(driver_.context_push.name, driver_.context_push.pointer(handle()));
}

void Context::report(const char* call, CUresult result) {
  if (result == CUDA_ERROR_DEINITIALIZED) {
    note_driver_shut_down();
    require_driver();
  }
  const std::string message = driver_.describe(call, result);
  if (!kills_context(result)) fail(code_of(result), "{}: {}", name_, message);
  if (const std::scoped_lock lock{death_mutex_}; !dead_) {
    cause_of_death_ = message;
    dead_ = true;
  }
  report_death();
}

void Context::report_death() const {
  fail(ErrorCode::driver,
       "{}: {}. The cause may be any earlier work on this device, which is unusable until the process "
       "restarts",
       name_, cause_of_death_);
}

Current::Current(Context& context) : context_{context} {
  CUcontext wanted = context.handle();
  CUcontext found = nullptr;
  call(&Driver::context_current, &found);
  if (found != wanted) {
    call(&Driver::context_push, wanted);
    pushed_ = true;
  }
  try {
    call(&Driver::exchange_capture_mode, &mode_);
  } catch (...) {
    pop();
    throw;
  }
}

Current::~Current() {
  if (mode_ != CU_STREAM_CAPTURE_MODE_RELAXED) context_.driver().exchange_capture_mode.pointer(&mode_);
  pop();
}

void Current::pop() noexcept {
  CUcontext popped = nullptr;
  if (pushed_) context_.driver().context_pop.pointer(&popped);
}

Capture Current::capture_of(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  if (!call_unless(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, &Driver::stream_capture_info, stream, &status, &id,
                   &graph, nullptr, nullptr)) {
    return {{CaptureStatus::State::blocked}};
  }
  if (status == CU_STREAM_CAPTURE_STATUS_NONE) return {};
  // An invalidated capture has no id, and its stream takes nothing until it is ended.
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return {{CaptureStatus::State::blocked}};
  return {{CaptureStatus::State::capturing, id}, graph};
}

Capture Current::prepare(CUstream stream) {
  const Capture capture = capture_of(stream);
  if (capture.state != CaptureStatus::State::blocked) return capture;
  fail(ErrorCode::invalid_state, "{}: {}", context_.name(),
       stream == CU_STREAM_LEGACY
           ? "the default stream cannot be used while a blocking stream is being captured; use another "
             "stream, or create the captured one with cudaStreamNonBlocking"
           : "this stream's capture was invalidated; end the capture before using the stream again");
}

unsigned Current::memory_type(CUdeviceptr address) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;
  void* answer = &type;
  call(&Driver::pointer_attributes, 1U, &attribute, &answer, address);
  return type;
}

}  // namespace forebay::detail::cuda
