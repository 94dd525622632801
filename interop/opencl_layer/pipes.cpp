#include "pipes.hpp"

#include <forebay/pipe_layout.h>

#include <algorithm>
#include <bit>

#include "devices.hpp"

namespace forebay::pipes {
namespace {

static_assert(sizeof(forebay_pipe_header) == FOREBAY_PIPE_HEADER_BYTES);

constexpr cl_mem_flags pipe_flags = CL_MEM_READ_WRITE | CL_MEM_HOST_NO_ACCESS;

/// Up to here, copying a whole pipe costs less than making a queue to write its header.
constexpr std::size_t largest_copied_pipe = std::size_t{1} << 20;

Owned<cl_mem> new_ring(cl_context context, cl_uint packet_size, cl_uint max_packets) {
  require(max_packets <= FOREBAY_PIPE_MAX_CAPACITY, CL_MEM_OBJECT_ALLOCATION_FAILURE);
  forebay_pipe_header header{};
  header.capacity = max_packets;
  header.slot_mask = std::bit_ceil(max_packets) - 1;
  header.packet_size = packet_size;
  const std::size_t bytes = sizeof header + (std::size_t{header.slot_mask} + 1) * packet_size;

  std::vector<char> image(bytes <= largest_copied_pipe ? bytes : 0);
  if (!image.empty()) std::memcpy(image.data(), &header, sizeof header);
  cl_int status = CL_SUCCESS;
  Owned<cl_mem> ring{next.clCreateBuffer(context, image.empty() ? CL_MEM_READ_WRITE : CL_MEM_COPY_HOST_PTR,
                                         bytes, image.empty() ? nullptr : image.data(), &status),
                     next.clReleaseMemObject};
  check(status == CL_INVALID_BUFFER_SIZE ? CL_MEM_OBJECT_ALLOCATION_FAILURE : status);
  if (image.empty()) {
    const auto devices = query<std::vector<cl_device_id>>(next.clGetContextInfo, context, CL_CONTEXT_DEVICES);
    const Owned<cl_command_queue> queue{create(next.clCreateCommandQueue, context, devices.at(0), 0U),
                                        next.clReleaseCommandQueue};
    check(next.clEnqueueWriteBuffer(queue.get(), ring.get(), CL_TRUE, 0, sizeof header, &header, 0, nullptr,
                                    nullptr));
    check(next.clFinish(queue.get()));
  }
  return ring;
}

cl_mem create_pipe(cl_context context, cl_mem_flags flags, cl_uint packet_size, cl_uint max_packets,
                   const cl_pipe_properties* properties, cl_int* status) {
  if (!emulates(context))
    return next.clCreatePipe(context, flags, packet_size, max_packets, properties, status);
  // The specification wants null, but wrappers pass an empty list.
  require((flags & ~pipe_flags) == 0 && (properties == nullptr || *properties == 0), CL_INVALID_VALUE);
  require(packet_size != 0 && packet_size <= max_packet_size && max_packets != 0, CL_INVALID_PIPE_SIZE);

  Owned<cl_mem> ring = new_ring(context, packet_size, max_packets);
  pipe_table().put(ring.get(),
                   std::make_shared<PipeRecord>(PipeRecord{context, flags != 0 ? flags : pipe_flags,
                                                           packet_size, max_packets, properties != nullptr}));
  report(status, CL_SUCCESS);
  return ring.release();
}

cl_int get_pipe_info(cl_mem memory, cl_pipe_info name, std::size_t capacity, void* value, std::size_t* size) {
  const auto pipe = pipe_table().find(memory);
  if (!pipe) {
    // A driver without pipes may lack the function.
    const auto type = query<cl_mem_object_type>(next.clGetMemObjectInfo, memory, CL_MEM_TYPE);
    require(type == CL_MEM_OBJECT_PIPE, CL_INVALID_MEM_OBJECT);
    return next.clGetPipeInfo(memory, name, capacity, value, size);
  }
  const Answer answer{capacity, value, size};
  if (name == CL_PIPE_PACKET_SIZE) return answer.value<cl_uint>(pipe->packet_size);
  if (name == CL_PIPE_MAX_PACKETS) return answer.value<cl_uint>(pipe->max_packets);
  require(name == CL_PIPE_PROPERTIES, CL_INVALID_VALUE);
  return answer.list(std::vector<cl_pipe_properties>(pipe->has_properties ? 1 : 0));
}

cl_int get_memory_info(cl_mem memory, cl_mem_info name, std::size_t capacity, void* value,
                       std::size_t* size) {
  if (const auto pipe = pipe_table().find(memory)) {
    const Answer answer{capacity, value, size};
    if (name == CL_MEM_TYPE) return answer.value<cl_mem_object_type>(CL_MEM_OBJECT_PIPE);
    if (name == CL_MEM_FLAGS) return answer.value<cl_mem_flags>(pipe->flags);
    if (name == CL_MEM_HOST_PTR) return answer.value<void*>(nullptr);
  }
  return next.clGetMemObjectInfo(memory, name, capacity, value, size);
}

cl_int retain_memory(cl_mem memory) {
  check(next.clRetainMemObject(memory));
  pipe_table().retain(memory);
  return CL_SUCCESS;
}

cl_int release_memory(cl_mem memory) {
  pipe_table().release(memory);
  return next.clReleaseMemObject(memory);
}

template <class Argument>
void refuse_pipe([[maybe_unused]] Argument argument) {
  if constexpr (std::is_same_v<Argument, cl_mem>) {
    require(!pipe_table().find(argument), CL_INVALID_MEM_OBJECT);
  } else if constexpr (std::is_same_v<Argument, const cl_image_desc*>) {
    require(argument == nullptr || !pipe_table().find(argument->buffer), CL_INVALID_IMAGE_DESCRIPTOR);
  }
}

template <auto member, class Result, class... Arguments>
Result call_without_pipes(Arguments... arguments) {
  (refuse_pipe(arguments), ...);
  return (next.*member)(arguments...);
}

template <auto member, class Result, class... Arguments>
void refuse_pipes_in(Result (*&slot)(Arguments...)) {
  slot = entry<call_without_pipes<member, Result, Arguments...>>;
}

template <auto... members>
void refuse_pipes(Dispatch& layer) {
  (refuse_pipes_in<members>(layer.*members), ...);
}

cl_int enqueue_native_kernel(cl_command_queue queue, void (*function)(void*), void* arguments,
                             std::size_t bytes, cl_uint count, const cl_mem* buffers, const void** places,
                             cl_uint event_count, const cl_event* events, cl_event* done) {
  if (buffers != nullptr) std::for_each(buffers, buffers + count, refuse_pipe<cl_mem>);
  Sharing::forbid_exclusive();
  return next.clEnqueueNativeKernel(queue, function, arguments, bytes, count, buffers, places, event_count,
                                    events, done);
}

}  // namespace

void share_all_pipes() {
  Sharing::forbid_exclusive();
  std::vector<std::pair<Owned<cl_mem>, std::shared_ptr<PipeRecord>>> pipes;
  pipe_table().for_each([&](cl_mem handle, const auto& record) {
    check(next.clRetainMemObject(handle));
    pipes.emplace_back(Owned<cl_mem>{handle, next.clReleaseMemObject}, record);
  });
  std::vector<cl_event> events;
  {
    const auto lock = Sharing::lock();
    for (const auto& [handle, record] : pipes) record->sharing.share(handle.get(), events);
  }
  // One by one, since their contexts may differ. The application learns of a failed launch from its own
  // queue.
  for (cl_event event : events) next.clWaitForEvents(1, &event);
}

void override_memory_calls(Dispatch& layer) {
  layer.clCreatePipe = entry<create_pipe>;
  layer.clGetPipeInfo = entry<get_pipe_info>;
  layer.clGetMemObjectInfo = entry<get_memory_info>;
  layer.clRetainMemObject = entry<retain_memory>;
  layer.clReleaseMemObject = entry<release_memory>;
  layer.clEnqueueNativeKernel = entry<enqueue_native_kernel>;
  refuse_pipes<&Dispatch::clCreateSubBuffer, &Dispatch::clCreateImage, &Dispatch::clCreateImageWithProperties,
               &Dispatch::clEnqueueReadBuffer, &Dispatch::clEnqueueReadBufferRect,
               &Dispatch::clEnqueueWriteBuffer, &Dispatch::clEnqueueWriteBufferRect,
               &Dispatch::clEnqueueCopyBuffer, &Dispatch::clEnqueueCopyBufferRect,
               &Dispatch::clEnqueueFillBuffer, &Dispatch::clEnqueueCopyImageToBuffer,
               &Dispatch::clEnqueueCopyBufferToImage, &Dispatch::clEnqueueMapBuffer,
               &Dispatch::clEnqueueUnmapMemObject>(layer);
}

}  // namespace forebay::pipes
