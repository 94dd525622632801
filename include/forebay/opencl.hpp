#pragma once

#include <forebay/c/texture.h>

#include <forebay/access.hpp>
#include <forebay/device.hpp>
#include <forebay/event.hpp>
#include <forebay/managed.hpp>
#include <forebay/stream.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): OpenCL's names
struct _cl_command_queue;
struct _cl_context;
struct _cl_device_id;
struct _cl_event;
struct _cl_kernel;
struct _cl_mem;
struct _cl_program;
struct _cl_sampler;
// NOLINTEND(readability-identifier-naming)

namespace forebay {
class AnyArray;
class AnyPipe;
}  // namespace forebay

// Forebay and a program's own OpenCL code. `_cl_mem*` is `cl_mem`, and so on: this header includes none of
// OpenCL's, so the program chooses their version. Handles that are given out are borrowed: do not release
// them.
//
// Every function is thread-safe, and throws `Error`: `invalid_argument` for a null handle or for something of
// another back end, `driver` if the driver fails, `invalid_state` in a stream callback or a forked child.
namespace forebay::opencl {

/// The context in which to build kernels for this device. Both handles last as long as the process.
[[nodiscard]] FOREBAY_API _cl_context* context(const Device& device);
[[nodiscard]] FOREBAY_API _cl_device_id* device_id(const Device& device);
/// The stream's in-order queue, valid while the stream is.
[[nodiscard]] FOREBAY_API _cl_command_queue* queue(const Stream& stream);
/// The driver's event, for wait lists; valid while `event` is.
[[nodiscard]] FOREBAY_API _cl_event* event(const Event& event);

/// A device whose memory and streams are in the caller's context. It is named with the next free number, the
/// same pair always gives the same device, and the context is kept for the life of the process.
[[nodiscard]] FOREBAY_API Device wrap(_cl_context* context, _cl_device_id* device_id);
/// `Stream::wrap` on the device of the queue's context. The queue must outlive the stream's last handle.
/// An out-of-order queue is `unsupported`.
[[nodiscard]] FOREBAY_API Stream wrap(_cl_command_queue* queue);
/// An event that any stream can wait for: a command's, of any queue, or a user event. It keeps a reference of
/// its own, and flushes the command's queue.
[[nodiscard]] FOREBAY_API Event wrap(_cl_event* event);

struct Location {
  _cl_mem* buffer{};
  std::size_t offset{};
};

// `pointer` is any byte of a live block of device memory; the results are valid until that block is freed.

/// The buffer also holds other blocks, so use it only while no other queue uses any block that was allocated
/// on the same stream. `sub_buffer` has no such rule.
[[nodiscard]] FOREBAY_API Location locate(const void* pointer);
/// A memory object over `bytes` from `pointer`; 0 means to the block's end. `pointer` must be a multiple of
/// the device's alignment, as a block's start is. Queues may use parts that do not overlap at the same time.
[[nodiscard]] FOREBAY_API _cl_mem* sub_buffer(const void* pointer, std::size_t bytes = 0);
/// Passes `sub_buffer(pointer, bytes)` as a kernel's `global` or `constant` pointer; null passes a null
/// pointer. As with `clSetKernelArg`, one thread at a time may use a kernel.
FOREBAY_API void set_argument(_cl_kernel* kernel, std::uint32_t index, const void* pointer,
                              std::size_t bytes = 0);
/// Passes an acquired range of managed memory, which must start at a multiple of the device's alignment.
inline void set_argument(_cl_kernel* kernel, std::uint32_t index, const managed::Scope& scope) {
  set_argument(kernel, index, scope.data(), scope.bytes());
}

/// Passes an array's device side, brought up to date, as two arguments: a buffer, and a `ulong` offset into
/// it in bytes. Returns the next index. Queue the kernel on the array's stream. Also throws as
/// `AnyArray::data` does; a kernel that does not take such arguments leaves the array as it was.
FOREBAY_API std::uint32_t set_array(_cl_kernel* kernel, std::uint32_t index, const AnyArray& array,
                                    Access access);
/// The same for any byte of a block, or of an acquired managed range: it need not be aligned. The buffer is
/// the whole block, so no other queue may write any of that meanwhile. Null passes a null pointer.
FOREBAY_API std::uint32_t set_array(_cl_kernel* kernel, std::uint32_t index, const void* pointer);
/// The same for an array's shape record.
FOREBAY_API std::uint32_t set_shape(_cl_kernel* kernel, std::uint32_t index, const AnyArray& array);
/// OpenCL C to put before source that `build_program` does not build. `FOREBAY_ARRAY(type, x)` and
/// `FOREBAY_SHAPE(x)` declare those pairs of parameters, `FOREBAY_DATA(type, x)` and `FOREBAY_RECORD(x)` make
/// pointers of them, and the functions of <forebay/shape.h> read a record.
[[nodiscard]] FOREBAY_API const char* array_source() noexcept;

/// The same for kernels that read textures. `FOREBAY_TEXTURE_TYPE(float)` comes once for each type,
/// `FOREBAY_TEXTURE(float, x)` declares a parameter, and `FOREBAY_FETCH(float, x, i)` reads an element.
[[nodiscard]] FOREBAY_API const char* texture_source() noexcept;
/// Sets the three arguments of such a parameter, from `index` on, to `Texture::c_view()`. The kernel and the
/// texture are of `device`. Returns the next index.
FOREBAY_API std::uint32_t set_texture(_cl_kernel* kernel, std::uint32_t index, const Device& device,
                                      const forebay_texture& texture);

/// Builds OpenCL C that may use the macros above, and pipes, whether or not the device has any. The caller
/// releases the program. Source that does not compile is `invalid_argument`, with the build log; pipes
/// without `libforebay_pipes.so` are `unavailable`.
[[nodiscard]] FOREBAY_API _cl_program* build_program(const Device& device, std::string_view source,
                                                     std::string_view options = {});
/// Passes a pipe in the device's memory as a `pipe` parameter of such a program's kernel.
FOREBAY_API void set_pipe(_cl_kernel* kernel, std::uint32_t index, const AnyPipe& pipe);

/// Queues a kernel whose arguments are set. `items` has the work-items of each of 1 to 3 dimensions, and a 0
/// queues nothing. `group` is a work-group's size in each, or empty to let the driver choose. Sizes that the
/// device cannot run and arguments that are not set are `invalid_argument`.
FOREBAY_API void launch(_cl_kernel* kernel, const Stream& stream, const std::vector<std::size_t>& items,
                        const std::vector<std::size_t>& group = {});

/// The value for a `local` pointer parameter: each work-group gets this much memory.
struct Local {
  std::size_t bytes{};
};

}  // namespace forebay::opencl

namespace forebay::detail {

/// For the PyOpenCL plug-in: moves a wrapped device, with its empty pools, to another context of the same
/// hardware, and releases the old one. False if anything but its default stream may still rely on that. No
/// other thread may be using the device.
[[nodiscard]] FOREBAY_API bool rewrap_context(const Device& device, _cl_context* context);

FOREBAY_API void require_cl_parameters(_cl_kernel* kernel, const Device& device, std::uint32_t given);
/// A null `value` asks for local memory.
FOREBAY_API void set_cl_value(_cl_kernel* kernel, std::uint32_t index, const void* value, std::size_t bytes);

template <class T>
concept ClTexture = requires(const T& value) {
  { value.c_view() } -> std::convertible_to<const forebay_texture&>;
};

template <class T>
concept ClAddress = std::convertible_to<const T&, const void*> && !std::same_as<T, _cl_mem*> &&
                    !std::same_as<T, _cl_sampler*>;

template <class T>
concept ClView = !ClTexture<T> && requires(const T& value) { value.data(); };

template <class T>
constexpr std::uint32_t cl_argument_count() noexcept {
  if (ClTexture<T>) return 3;
  return ClView<T> || ClAddress<T> ? 2 : 1;
}

template <class T>
void set_cl_argument(_cl_kernel* kernel, std::uint32_t index, const Device& device, const T& value) {
  if constexpr (ClTexture<T>) {
    forebay::opencl::set_texture(kernel, index, device, value.c_view());
  } else if constexpr (ClView<T>) {
    forebay::opencl::set_array(kernel, index, value.data());
  } else if constexpr (ClAddress<T>) {
    forebay::opencl::set_array(kernel, index, value);
  } else if constexpr (std::convertible_to<const T*, const AnyPipe*>) {
    forebay::opencl::set_pipe(kernel, index, value);
  } else if constexpr (std::same_as<T, forebay::opencl::Local>) {
    set_cl_value(kernel, index, nullptr, value.bytes);
  } else {
    static_assert(std::is_trivially_copyable_v<T>,
                  "a kernel cannot take this; for an Array, pass read_device(), write_device() or "
                  "overwrite_device()");
    set_cl_value(kernel, index, &value, sizeof(T));  // NOLINT(bugprone-sizeof-expression): may be a handle
  }
}

}  // namespace forebay::detail

namespace forebay::opencl {

/// Sets every argument of a kernel of `device`, one value for each declaration:
///
///   FOREBAY_ARRAY    a pointer, or what has `data()`: a `Buffer`, a `managed::Scope`, `array.read_device()`
///   FOREBAY_SHAPE    `array.device_shape()`
///   FOREBAY_TEXTURE  a `Texture`
///   pipe             a `Pipe`
///   a local pointer  `Local{bytes}`
///   anything else    a value of that type; for a plain `global` pointer, a `cl_mem` such as `sub_buffer`'s
///
/// Too few or too many values are `invalid_argument`, and set nothing; after any other error the earlier ones
/// are set.
template <class... Values>
void set_arguments(_cl_kernel* kernel, const Device& device, const Values&... values) {
  detail::require_cl_parameters(kernel, device, (0U + ... + detail::cl_argument_count<Values>()));
  [[maybe_unused]] std::uint32_t index = 0;
  ((detail::set_cl_argument(kernel, index, device, values), index += detail::cl_argument_count<Values>()),
   ...);
}

/// `set_arguments`, and then `launch`.
template <class... Values>
  requires(sizeof...(Values) != 0)
void launch(_cl_kernel* kernel, const Stream& stream, const std::vector<std::size_t>& items,
            const std::vector<std::size_t>& group, const Values&... values) {
  opencl::set_arguments(kernel, stream.device(), values...);
  opencl::launch(kernel, stream, items, group);
}

}  // namespace forebay::opencl
