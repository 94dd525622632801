#include <forebay/opencl.hpp>

#include <forebay/array.hpp>

#include <algorithm>
#include <string_view>

#include "backend/opencl/interop.hpp"
#include "backend/opencl/programs.hpp"
#include "base/fail.hpp"
#include "device/event_state.hpp"
#include "device/lookup.hpp"
#include "device/registry.hpp"
#include "device/stream_state.hpp"

namespace forebay::opencl {
namespace {

using detail::address_of;
using detail::fail;
using detail::opencl::InteropBackend;

// Each `action` completes "cannot ...".

InteropBackend& backend_on(const detail::DeviceState& device, std::string_view action) {
  auto* backend = dynamic_cast<InteropBackend*>(&device.backend());
  if (backend == nullptr) {
    fail(ErrorCode::invalid_argument, "cannot {} on {}, which is not an OpenCL device", action,
         device.name());
  }
  device.require_driver(action);
  return *backend;
}

void require_handle(const void* handle, std::string_view type, std::string_view action) {
  if (handle == nullptr) fail(ErrorCode::invalid_argument, "cannot {}: the {} is null", action, type);
  if (detail::in_stream_callback()) {
    fail(ErrorCode::invalid_state,
         "cannot {} inside a stream callback, where no driver may be called; do it before or after", action);
  }
}

struct DeviceBlock {
  InteropBackend& backend;
  Range range;
};

DeviceBlock block_holding(const void* pointer) {
  const auto [block, device, memory] = detail::look_up(address_of(pointer));
  if (device != nullptr) device->require_present("get the cl_mem of a block");
  if (device == nullptr || block.base == 0)
    detail::fail_not_in_block(address_of(pointer), "get the cl_mem of");
  if (block.managed) {
    fail(ErrorCode::invalid_argument,
         "cannot get the cl_mem of {}: it is managed memory; open a managed::Scope on it, and pass that",
         pointer);
  }
  InteropBackend& backend = backend_on(*device, "get the cl_mem of a block");
  if (memory == MemoryKind::pinned) {
    fail(ErrorCode::invalid_argument,
         "cannot get the cl_mem of {}: pinned memory stays mapped for the host, so no kernel may use it; "
         "copy it to device memory",
         pointer);
  }
  return {backend, {detail::pointer_to(block.base), block.bytes}};
}

_cl_mem* part_of(const DeviceBlock& block, const void* pointer, std::size_t bytes) {
  const std::size_t offset = address_of(pointer) - address_of(block.range.data);
  const std::size_t rest = block.range.bytes - offset;
  if (bytes > rest) {
    fail(ErrorCode::invalid_argument, "cannot make a sub-buffer of {} bytes at {}: its block ends after {}",
         bytes, pointer, rest);
  }
  const std::size_t alignment = block.backend.memory(MemoryKind::device).abilities().alignment;
  if (offset % alignment != 0) {
    fail(ErrorCode::invalid_argument,
         "cannot make a sub-buffer {} bytes into a block: this device needs a multiple of {}; pass the "
         "block's start and an index, or use the buffer and offset that locate gives",
         offset, alignment);
  }
  return block.backend.sub_buffer(block.range, {pointer, bytes != 0 ? bytes : rest});
}

void require_array_kernel(_cl_kernel* kernel, const AnyArray& array) {
  require_handle(kernel, "cl_kernel", "pass an array to a kernel");
  backend_on(array.stream().device().state(), "pass an array to an OpenCL kernel").check_kernel(kernel);
}

/// Checks the parameters before `locate` runs, since that may mark an array's other side stale.
template <class Locate>
std::uint32_t set_buffer_and_offset(_cl_kernel* kernel, std::uint32_t index, const Locate& locate) {
  try {
    detail::opencl::set_buffer_argument(kernel, index, nullptr);
    detail::opencl::set_offset_argument(kernel, index + 1, 0);
  } catch (const Error& error) {
    fail(ErrorCode::invalid_argument,
         "cannot pass an array as the arguments {} and {} of this kernel, which must be a global pointer and "
         "a ulong; declare them with FOREBAY_ARRAY or FOREBAY_SHAPE ({})",
         index, index + 1, error.what());
  }
  if (const void* const pointer = locate()) {
    // The whole block, so that the arrays of one workspace share a memory object rather than overlap.
    const DeviceBlock block = block_holding(pointer);
    block.backend.check_kernel(kernel);
    detail::opencl::set_buffer_argument(kernel, index, part_of(block, block.range.data, 0));
    detail::opencl::set_offset_argument(kernel, index + 1,
                                        address_of(pointer) - address_of(block.range.data));
  }
  return index + 2;
}

}  // namespace

_cl_context* context(const Device& device) {
  return backend_on(device.state(), "get a cl_context").context();
}

_cl_device_id* device_id(const Device& device) {
  return backend_on(device.state(), "get a cl_device_id").device_id();
}

_cl_command_queue* queue(const Stream& stream) {
  backend_on(stream.device().state(), "get a cl_command_queue");
  return static_cast<_cl_command_queue*>(stream.native_handle());
}

_cl_event* event(const Event& event) {
  backend_on(event.c_handle()->device, "get a cl_event");
  return static_cast<_cl_event*>(event.native_handle());
}

Device wrap(_cl_context* context, _cl_device_id* device_id) {
  require_handle(context, "cl_context", "wrap a context");
  require_handle(device_id, "cl_device_id", "wrap a context");
  return Device{detail::add_device(detail::opencl::backend_of(context, device_id))};
}

Stream wrap(_cl_command_queue* queue) {
  require_handle(queue, "cl_command_queue", "wrap a queue");
  return Stream::wrap(Device{detail::add_device(detail::opencl::backend_of(queue))}, queue);
}

Event wrap(_cl_event* event) {
  require_handle(event, "cl_event", "wrap an event");
  // An event's device only says which driver it needs, so its context is not kept for ever on that account.
  detail::DeviceState& device = Device{"opencl"}.state();
  return Event{detail::Counted{new forebay_event{{}, device, detail::opencl::share_event(event), {}}}};
}

Location locate(const void* pointer) {
  return block_holding(pointer).backend.locate(pointer);
}

_cl_mem* sub_buffer(const void* pointer, std::size_t bytes) {
  return part_of(block_holding(pointer), pointer, bytes);
}

void set_argument(_cl_kernel* kernel, std::uint32_t index, const void* pointer, std::size_t bytes) {
  require_handle(kernel, "cl_kernel", "set a kernel argument");
  _cl_mem* memory = nullptr;
  if (pointer != nullptr) {
    const DeviceBlock block = block_holding(pointer);
    block.backend.check_kernel(kernel);
    memory = part_of(block, pointer, bytes);
  }
  detail::opencl::set_buffer_argument(kernel, index, memory);
}

std::uint32_t set_array(_cl_kernel* kernel, std::uint32_t index, const AnyArray& array, Access access) {
  require_array_kernel(kernel, array);
  return set_buffer_and_offset(kernel, index, [&] { return array.data(Side::device, access); });
}

std::uint32_t set_array(_cl_kernel* kernel, std::uint32_t index, const void* pointer) {
  require_handle(kernel, "cl_kernel", "pass an array to a kernel");
  // So that a missing driver or a forked child is not reported as a wrong parameter.
  Device{"opencl"}.state().require_driver("pass an array to a kernel");
  return set_buffer_and_offset(kernel, index, [&] { return pointer; });
}

std::uint32_t set_shape(_cl_kernel* kernel, std::uint32_t index, const AnyArray& array) {
  require_array_kernel(kernel, array);
  return set_buffer_and_offset(kernel, index, [&] { return array.device_shape(); });
}

#define FOREBAY_QUOTE(...) #__VA_ARGS__
#define FOREBAY_EXPAND_AND_QUOTE(...) FOREBAY_QUOTE(__VA_ARGS__)

const char* array_source() noexcept {
  return "#ifndef FOREBAY_ARRAY\n"
         "#define FOREBAY_ARRAY(type, x) global type* x##_buffer, ulong x##_offset\n"
         "#define FOREBAY_DATA(type, x) ((global type*)((global char*)x##_buffer + x##_offset))\n"
         "#define FOREBAY_SHAPE(x) FOREBAY_ARRAY(const long, x##_shape)\n"
         "#define FOREBAY_RECORD(x) FOREBAY_DATA(const long, x##_shape)\n"  //
      FOREBAY_EXPAND_AND_QUOTE(FOREBAY_SHAPE_FUNCTIONS(long, global const long*)) "\n#endif\n#line 1\n";
}

// `start` is the first texel in the image or, where it is negative, the complement of an offset into `data`.
const char* texture_source() noexcept {
  return R"(
#ifndef FOREBAY_TEXTURE
#ifdef __IMAGE_SUPPORT__
#define FOREBAY_IMAGE read_only image1d_buffer_t
#define FOREBAY_TEXEL(image, index) read_imageui(image, (int)(index))
#else
#define FOREBAY_IMAGE global const uint*
#define FOREBAY_TEXEL(image, index) (uint4)(0)
#endif
#define FOREBAY_TEXTURE(T, x) FOREBAY_IMAGE x##_image, global const uchar* x##_data, long x##_start
#define FOREBAY_FETCH(T, x, index) forebay_fetch_##T(x##_image, x##_data, x##_start, index)
#define FOREBAY_TEXTURE_TYPE(T)                                                         \
  T forebay_fetch_##T(FOREBAY_TEXTURE(T, x), size_t index) {                            \
    if (x_start < 0) return ((global const T*)(x_data + ~x_start))[index];              \
    union { uchar4 of4; ushort4 of8; uint4 of16[2]; T value; } read;                    \
    const long first = x_start + (sizeof(T) == 32 ? 2 * index : index);                 \
    const uint4 texel = FOREBAY_TEXEL(x_image, first);                                  \
    if (sizeof(T) == 4) read.of4 = convert_uchar4(texel);                               \
    if (sizeof(T) == 8) read.of8 = convert_ushort4(texel);                              \
    if (sizeof(T) >= 16) read.of16[0] = texel;                                          \
    if (sizeof(T) == 32) read.of16[1] = FOREBAY_TEXEL(x_image, first + 1);              \
    return read.value;                                                                  \
  }
#endif
#line 1
)";
}

std::uint32_t set_texture(_cl_kernel* kernel, std::uint32_t index, const Device& device,
                          const forebay_texture& texture) {
  require_handle(kernel, "cl_kernel", "set a texture argument");
  InteropBackend& backend = backend_on(device.state(), "set a texture argument");
  backend.check_kernel(kernel);
  auto* const image = static_cast<_cl_mem*>(detail::pointer_to(texture.native_handle));
  _cl_mem* data = nullptr;
  std::uint64_t start = image != nullptr ? texture.first_texel : ~std::uint64_t{};
  if (texture.data != nullptr) {
    const DeviceBlock block = block_holding(texture.data);
    block.backend.check_kernel(kernel);
    if (image == nullptr) {
      data = part_of(block, block.range.data, 0);
      start = ~(address_of(texture.data) - address_of(block.range.data));
    }
  }
  detail::opencl::set_buffer_argument(kernel, index, image != nullptr ? image : backend.placeholder_image());
  detail::opencl::set_buffer_argument(kernel, index + 1, data);
  detail::opencl::set_offset_argument(kernel, index + 2, start);
  return index + 3;
}

void launch(_cl_kernel* kernel, const Stream& stream, const std::vector<std::size_t>& items,
            const std::vector<std::size_t>& group) {
  require_handle(kernel, "cl_kernel", "launch a kernel");
  backend_on(stream.device().state(), "launch an OpenCL kernel").check_kernel(kernel);
  if (items.empty() || items.size() > 3 || (!group.empty() && group.size() != items.size())) {
    fail(ErrorCode::invalid_argument,
         "cannot launch a kernel with work-items in {} dimensions and groups in {}: give from 1 to 3 for the "
         "work-items, and as many or none for the groups",
         items.size(), group.size());
  }
  // Some drivers divide by it.
  if (std::find(group.begin(), group.end(), 0U) != group.end()) {
    fail(ErrorCode::invalid_argument,
         "cannot launch a kernel in groups of 0 work-items; {{}} lets the driver choose");
  }
  // OpenCL allows an empty launch only from 2.1 on.
  if (std::find(items.begin(), items.end(), 0U) != items.end()) return;
  detail::opencl::enqueue_kernel(kernel, queue(stream), items, group);
}

}  // namespace forebay::opencl

namespace forebay::detail {

bool rewrap_context(const Device& device, _cl_context* context) {
  DeviceState& state = device.state();
  opencl::InteropBackend& backend = forebay::opencl::backend_on(state, "replace a cl_context");
  device.default_stream().synchronize();
  if (!state.exposed_streams().empty()) return false;
  const auto adopt = [&](NativeStream queue) { state.default_stream().replace_native(queue); };
  return opencl::replace_context(backend, context, adopt);
}

void require_cl_parameters(_cl_kernel* kernel, const Device& device, std::uint32_t given) {
  forebay::opencl::require_handle(kernel, "cl_kernel", "set a kernel's arguments");
  forebay::opencl::backend_on(device.state(), "set an OpenCL kernel's arguments").check_kernel(kernel);
  if (const std::uint32_t declared = opencl::parameter_count(kernel); declared != given) {
    fail(ErrorCode::invalid_argument,
         "cannot set {} arguments of a kernel that takes {}; memory counts as two and is declared with "
         "FOREBAY_ARRAY, and a texture counts as three",
         given, declared);
  }
}

void set_cl_value(_cl_kernel* kernel, std::uint32_t index, const void* value, std::size_t bytes) {
  opencl::set_value_argument(kernel, index, value, bytes);
}

}  // namespace forebay::detail
