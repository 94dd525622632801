#include <cstdlib>
#include <cstring>

#include "entry.hpp"

// The entry points that find, make, describe and release objects.
using namespace stand_in;

namespace {

struct Answer {
  std::size_t room;
  void* value;
  std::size_t* bytes_out;

  void give(const void* data, std::size_t bytes) const {
    if (value != nullptr && room < bytes) throw Failure{CL_INVALID_VALUE};
    if (value != nullptr) std::memcpy(value, data, bytes);
    if (bytes_out != nullptr) *bytes_out = bytes;
  }
  void operator()(const std::string& words) const { give(words.c_str(), words.size() + 1); }
  template <class Value>
  void operator()(Value plain) const {
    give(&plain, sizeof(Value));  // NOLINT(bugprone-sizeof-expression): may be a handle
  }
};

template <class Id, class Model>
void list(std::vector<Model>& models, cl_int none, cl_uint room, Id* ids, cl_uint* count) {
  if (models.empty()) throw Failure{none};
  if (count != nullptr) *count = static_cast<cl_uint>(models.size());
  for (std::size_t i = 0; i < room && i < models.size(); ++i) ids[i] = reinterpret_cast<Id>(&models[i]);
}

DeviceModel* model_of(cl_device_id device) {
  return reinterpret_cast<DeviceModel*>(device);
}

void tear_down() {
  certain([](Driver& state) { state.torn_down = true; });
}

cl_int retain(void* handle) {
  return certain([&](Driver& state) { ++state.held(handle).references; });
}

cl_int release(void* handle) {
  return certain([&](Driver& state) { state.release(handle); });
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-named-parameter)
cl_int clGetPlatformIDs(cl_uint room, cl_platform_id* ids, cl_uint* count) {
  [[maybe_unused]] static const int registered = std::atexit(tear_down);
  return fallible(__func__, [&](Driver& state) { list(state.platforms, -1001, room, ids, count); });
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type, cl_uint room, cl_device_id* ids,
                      cl_uint* count) {
  return fallible(__func__, [&](Driver&) {
    auto& model = *reinterpret_cast<PlatformModel*>(platform);
    if (model.status != CL_SUCCESS) throw Failure{model.status};
    list(model.devices, CL_DEVICE_NOT_FOUND, room, ids, count);
  });
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void* value, size_t* bytes) {
  return fallible(__func__, [&, answer = Answer{room, value, bytes}](Driver& state) {
    const DeviceModel& model = *model_of(device);
    if (name == CL_DEVICE_NAME) return answer(model.name);
    if (name == CL_DEVICE_VERSION) return answer(model.version);
    if (name == CL_DEVICE_TYPE) return answer(model.type);
    if (name == CL_DEVICE_AVAILABLE) return answer(model.available);
    if (name == CL_DEVICE_MEM_BASE_ADDR_ALIGN) return answer(model.alignment_bits);
    if (name == CL_DEVICE_GLOBAL_MEM_SIZE) return answer(model.memory_bytes);
    if (name == CL_DEVICE_MAX_MEM_ALLOC_SIZE) return answer(model.largest_buffer);
    if (name == CL_DEVICE_IMAGE_SUPPORT) return answer(cl_bool{CL_TRUE});
    if (name == CL_DEVICE_IMAGE_MAX_BUFFER_SIZE) return answer(widest_image);
    if (name == CL_DEVICE_PLATFORM) return answer(state.platforms.data());
    throw Failure{CL_INVALID_VALUE};
  });
}

cl_context clCreateContext(const cl_context_properties*, cl_uint, const cl_device_id* devices,
                           void (*)(const char*, const void*, size_t, void*), void*, cl_int* status) {
  return create<cl_context>(__func__, status, [&](Driver&) {
    auto context = std::make_shared<Context>();
    context->device = model_of(*devices);
    return context;
  });
}

cl_int clGetContextInfo(cl_context context, cl_context_info name, size_t room, void* value, size_t* bytes) {
  return fallible(__func__, [&](Driver& state) {
    if (name != CL_CONTEXT_DEVICES) throw Failure{CL_INVALID_VALUE};
    Answer{room, value, bytes}(state.find<Context>(context)->device);
  });
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int* status) {
  return create<cl_command_queue>(__func__, status, [&](Driver& state) {
    auto queue = std::make_shared<Queue>();
    queue->context = state.find<Context>(context).get();
    queue->properties = properties;
    if (queue->context->device != model_of(device)) throw Failure{CL_INVALID_DEVICE};
    return queue;
  });
}

cl_int clGetCommandQueueInfo(cl_command_queue handle, cl_command_queue_info name, size_t room, void* value,
                             size_t* bytes) {
  return fallible(__func__, [&, answer = Answer{room, value, bytes}](Driver& state) {
    const auto queue = state.find<Queue>(handle);
    if (name == CL_QUEUE_CONTEXT) return answer(queue->context);
    if (name == CL_QUEUE_DEVICE) return answer(queue->context->device);
    if (name == CL_QUEUE_REFERENCE_COUNT) return answer(state.held(handle).references);
    if (name == CL_QUEUE_PROPERTIES) return answer(queue->properties);
    throw Failure{CL_INVALID_VALUE};
  });
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags, size_t bytes, void*, cl_int* status) {
  return create<cl_mem>(__func__, status, [&](Driver& state) {
    auto buffer = std::make_shared<Memory>();
    buffer->context = state.find<Context>(context).get();
    buffer->bytes = bytes;
    if (bytes == 0 || bytes > buffer->context->device->largest_buffer) throw Failure{CL_INVALID_BUFFER_SIZE};
    return buffer;
  });
}

cl_mem clCreateSubBuffer(cl_mem buffer, cl_mem_flags, cl_buffer_create_type, const void* info,
                         cl_int* status) {
  return create<cl_mem>(__func__, status, [&](Driver& state) {
    const auto [origin, bytes] = *static_cast<const cl_buffer_region*>(info);
    auto part = std::make_shared<Memory>();
    part->parent = state.find<Memory>(buffer);
    part->context = part->parent->context;
    part->origin = origin;
    part->bytes = bytes;
    if (part->parent->parent) throw Failure{CL_INVALID_MEM_OBJECT};
    if (origin * 8 % part->context->device->alignment_bits != 0)
      throw Failure{CL_MISALIGNED_SUB_BUFFER_OFFSET};
    part->parent->check_range(origin, bytes);
    return part;
  });
}

// It does not keep its buffer, and unlike PoCL's it may lie over a sub-buffer.
cl_mem clCreateImage(cl_context, cl_mem_flags, const cl_image_format* format,
                     const cl_image_desc* description, void*, cl_int* status) {
  return create<cl_mem>(__func__, status, [&](Driver& state) {
    if (format->image_channel_order != CL_RGBA) throw Failure{CL_IMAGE_FORMAT_NOT_SUPPORTED};
    const cl_channel_type type = format->image_channel_data_type;
    const std::size_t texel_bytes = type == CL_UNSIGNED_INT8 ? 4 : type == CL_UNSIGNED_INT16 ? 8 : 16;
    if (description->image_width > widest_image) broken_rule("an image wider than the device allows");
    state.find<Memory>(description->buffer)->check_range(0, description->image_width * texel_bytes);
    return std::make_shared<Object>();
  });
}

cl_event clCreateUserEvent(cl_context context, cl_int* status) {
  return create<cl_event>(__func__, status, [&](Driver& state) {
    auto event = std::make_shared<Event>();
    event->context = state.find<Context>(context).get();
    event->status = CL_SUBMITTED;
    return event;
  });
}

cl_int clGetEventInfo(cl_event handle, cl_event_info name, size_t room, void* value, size_t* bytes) {
  return fallible(__func__, [&, answer = Answer{room, value, bytes}](Driver& state) {
    const auto event = state.find<Event>(handle);
    if (name == CL_EVENT_COMMAND_EXECUTION_STATUS) return answer(event->status);
    if (name == CL_EVENT_CONTEXT) return answer(event->context);
    if (name == CL_EVENT_COMMAND_QUEUE) return answer(event->queue);
    throw Failure{CL_INVALID_VALUE};
  });
}

// There is no compiler here, so no kernel is valid.
cl_int clGetKernelInfo(cl_kernel, cl_kernel_info, size_t, void*, size_t*) {
  return CL_INVALID_KERNEL;
}

cl_int clSetKernelArg(cl_kernel, cl_uint, size_t, const void*) {
  return CL_INVALID_KERNEL;
}

cl_int clRetainDevice(cl_device_id) {
  return CL_SUCCESS;
}

cl_int clRetainContext(cl_context context) {
  return retain(context);
}

cl_int clRetainCommandQueue(cl_command_queue queue) {
  return retain(queue);
}

cl_int clRetainMemObject(cl_mem memory) {
  return retain(memory);
}

cl_int clRetainEvent(cl_event event) {
  return retain(event);
}

cl_int clReleaseContext(cl_context context) {
  return release(context);
}

cl_int clReleaseEvent(cl_event event) {
  return release(event);
}

cl_int clReleaseMemObject(cl_mem memory) {
  return release(memory);
}

cl_int clReleaseCommandQueue(cl_command_queue queue) {
  return certain([&](Driver& state) {
    state.flush(*state.find<Queue>(queue));
    state.release(queue);
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-named-parameter)
