#include "backend/opencl/cl_backend.hpp"

#include <cstring>

#include "backend/opencl/event.hpp"
#include "base/fail.hpp"

namespace forebay::detail::opencl {
namespace {

cl_command_queue queue_of(NativeStream stream) {
  return static_cast<cl_command_queue>(stream);
}

}  // namespace

void require_in_order(cl_command_queue queue) {
  const auto properties = query<cl_command_queue_properties>(cl().queue_info, queue, CL_QUEUE_PROPERTIES);
  if ((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0) {
    fail(ErrorCode::unsupported,
         "an out-of-order queue (CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) cannot be a stream, since a freed "
         "block "
         "is reused by later work on its stream; use an in-order queue, and order the two with events");
  }
}

MemorySource& ClBackend::memory(MemoryKind kind) noexcept {
  if (kind == MemoryKind::pinned) return pinned_memory_;
  return device_memory_;
}

NativeStream ClBackend::default_stream() {
  static_cast<void>(context_.get());
  const std::lock_guard lock{default_queue_mutex_};
  if (!default_queue_) default_queue_ = context_.create_queue();
  return default_queue_.get();
}

bool ClBackend::move_to(cl_context context, const AdoptQueue& adopt) {
  if (context_.is_kept() || created_streams_ != 0 || !device_memory_.empty()) return false;
  Owned<cl_command_queue> queue{cl().create_queue(context, device_id(), cl_command_queue_properties{})};
  context_.replace(context);
  adopt(queue.get());
  const std::lock_guard lock{default_queue_mutex_};
  default_queue_.swap(queue);
  return true;
}

NativeStream ClBackend::create_stream() {
  Owned<cl_command_queue> queue = context_.create_queue();
  ++created_streams_;
  return queue.release();
}

void ClBackend::destroy_stream(NativeStream stream) noexcept {
  --created_streams_;
  host_functions_.release_after_functions(Owned<cl_command_queue>{queue_of(stream)});
}

NativeStream ClBackend::accept_stream(NativeStream stream) {
  cl_command_queue queue = queue_of(stream);
  if (queue == nullptr) {
    fail(ErrorCode::invalid_argument,
         "a null cl_command_queue is no stream; use the device's default stream");
  }
  if (!is(query<cl_context>(cl().queue_info, queue, CL_QUEUE_CONTEXT),
          query<cl_device_id>(cl().queue_info, queue, CL_QUEUE_DEVICE))) {
    fail(ErrorCode::invalid_argument,
         "the queue belongs to another OpenCL context or device; forebay::opencl::wrap(queue) finds its own");
  }
  require_in_order(queue);
  context_.keep();
  return stream;
}

std::uint64_t ClBackend::stream_id(NativeStream stream) {
  return queue_ids_.of(queue_of(stream));
}

std::shared_ptr<BackendEvent> ClBackend::record(NativeStream stream) {
  return std::make_shared<ClEvent>(context_.get(), mark(queue_of(stream)));
}

bool ClBackend::wait(NativeStream stream, const std::shared_ptr<BackendEvent>& event) {
  auto* ours = dynamic_cast<ClEvent*>(event.get());
  if (ours == nullptr || !context_.is(ours->context())) return false;
  auto* awaited = static_cast<cl_event>(ours->native_handle());
  cl().enqueue_barrier(queue_of(stream), 1U, &awaited, nullptr);
  return true;
}

// clFinish would also wait for what other threads queue meanwhile, and need not report a failed command.
void ClBackend::synchronize(NativeStream stream) {
  wait_for(mark(queue_of(stream)).get());
}

void ClBackend::call(NativeStream stream, std::function<void()> function) {
  host_functions_.enqueue(context_.get(), queue_of(stream), std::move(function));
}

void ClBackend::copy(NativeStream stream, const Operand& to, const Operand& from, std::size_t bytes) {
  if (in_buffer(to) && in_buffer(from)) {
    transfers_.copy(queue_of(stream), to.address, from.address, bytes);
  } else if (in_buffer(to)) {
    transfers_.upload(queue_of(stream), to.address, from.address, bytes);
  } else if (in_buffer(from)) {
    transfers_.download(queue_of(stream), to.address, from.address, bytes);
  } else {
    call(stream, [target = to.address, source = from.address, bytes] { std::memcpy(target, source, bytes); });
  }
}

void ClBackend::fill(NativeStream stream, const Operand& to, std::uint8_t value, std::size_t bytes) {
  if (in_buffer(to)) {
    transfers_.fill(queue_of(stream), to.address, value, bytes);
  } else {
    call(stream, [target = to.address, value, bytes] { std::memset(target, value, bytes); });
  }
}

forebay::opencl::Location ClBackend::locate(const void* pointer) {
  const DeviceMemory::Place place = device_memory_.locate({pointer, 1});
  return {place.buffer, place.span.begin};
}

// Not every driver checks this, and those that do not read another context's memory.
void ClBackend::check_kernel(cl_kernel kernel) {
  if (!context_.is(query<cl_context>(cl().kernel_info, kernel, CL_KERNEL_CONTEXT))) {
    fail(ErrorCode::invalid_argument,
         "the kernel was built in another OpenCL context than the device's; build it in "
         "forebay::opencl::context(device), or wrap its context and allocate there");
  }
}

}  // namespace forebay::detail::opencl
