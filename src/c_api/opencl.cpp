#include <forebay/opencl.h>
#include <forebay/opencl.hpp>

#include <forebay/pipe.hpp>

#include "c_api/arguments.hpp"

namespace opencl = forebay::opencl;
using forebay::detail::access_of;
using forebay::detail::array_of;
using forebay::detail::device_or_default;
using forebay::detail::guarded;
using forebay::detail::hand_over;
using forebay::detail::produce;
using forebay::detail::required;
using forebay::detail::stream_or_default;

forebay_status forebay_opencl_context(const char* device, _cl_context** context, _cl_device_id** device_id) {
  return guarded([&] {
    const forebay::Device named = device_or_default(device);
    if (context != nullptr) *context = opencl::context(named);
    _cl_device_id* const id = opencl::device_id(named);
    if (device_id != nullptr) *device_id = id;
  });
}

forebay_status forebay_opencl_queue(forebay_stream* stream, _cl_command_queue** out) {
  return produce(out, [&] { return opencl::queue(stream_or_default(stream)); });
}

forebay_status forebay_opencl_event(forebay_event* event, _cl_event** out) {
  return produce(out, [&] { return opencl::event(forebay::Event{required(event, "event")}); });
}

forebay_status forebay_opencl_wrap_context(_cl_context* context, _cl_device_id* device_id, const char** out) {
  return produce(out, [&] { return opencl::wrap(context, device_id).name().c_str(); });
}

forebay_status forebay_opencl_wrap_queue(_cl_command_queue* queue, forebay_stream** out,
                                         const char** device) {
  return produce(out, [&] {
    const forebay::Stream stream = opencl::wrap(queue);
    if (device != nullptr) *device = stream.device().name().c_str();
    return hand_over(stream);
  });
}

forebay_status forebay_opencl_wrap_event(_cl_event* event, forebay_event** out) {
  return produce(out, [&] { return hand_over(opencl::wrap(event)); });
}

forebay_status forebay_opencl_locate(const void* ptr, _cl_mem** buffer, size_t* offset) {
  return guarded([&] {
    const opencl::Location location = opencl::locate(ptr);
    if (buffer != nullptr) *buffer = location.buffer;
    if (offset != nullptr) *offset = location.offset;
  });
}

forebay_status forebay_opencl_sub_buffer(const void* ptr, size_t bytes, _cl_mem** out) {
  return produce(out, [&] { return opencl::sub_buffer(ptr, bytes); });
}

forebay_status forebay_opencl_set_argument(_cl_kernel* kernel, uint32_t index, const void* ptr,
                                           size_t bytes) {
  return guarded([&] { opencl::set_argument(kernel, index, ptr, bytes); });
}

forebay_status forebay_opencl_set_array(_cl_kernel* kernel, uint32_t index, forebay_array* array,
                                        forebay_access access) {
  return guarded([&] { opencl::set_array(kernel, index, array_of(array), access_of(access)); });
}

forebay_status forebay_opencl_set_shape(_cl_kernel* kernel, uint32_t index, forebay_array* array) {
  return guarded([&] { opencl::set_shape(kernel, index, array_of(array)); });
}

const char* forebay_opencl_array_source() {
  return opencl::array_source();
}

const char* forebay_opencl_texture_source() {
  return opencl::texture_source();
}

forebay_status forebay_opencl_set_texture(_cl_kernel* kernel, uint32_t index, const char* device,
                                          const forebay_texture* texture) {
  return guarded(
      [&] { opencl::set_texture(kernel, index, device_or_default(device), *required(texture, "texture")); });
}

forebay_status forebay_opencl_build_program(const char* device, const char* source, const char* options,
                                            _cl_program** out) {
  return produce(out, [&] {
    return opencl::build_program(device_or_default(device), required(source, "source"),
                                 options != nullptr ? options : "");
  });
}

forebay_status forebay_opencl_set_pipe(_cl_kernel* kernel, uint32_t index, forebay_pipe* pipe) {
  return guarded([&] { opencl::set_pipe(kernel, index, forebay::AnyPipe{required(pipe, "pipe")}); });
}
