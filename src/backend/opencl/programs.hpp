#pragma once

#include <forebay/opencl.h>

#include <cstdint>
#include <span>
#include <string>

// Programs and kernels, for the adapter. As in interop.hpp, no OpenCL header is named and no handle is null.
namespace forebay::detail::opencl {

/// The caller releases it. Source or options that the compiler refuses are `invalid_argument`, with its log.
[[nodiscard]] _cl_program* compile(_cl_context* context, _cl_device_id* device, const std::string& source,
                                   const std::string& options);

struct KernelOrigin {
  std::string name;
  /// Of its program; empty if that was made from a binary.
  std::string source;
};

[[nodiscard]] KernelOrigin origin_of(_cl_kernel* kernel);
[[nodiscard]] std::uint32_t parameter_count(_cl_kernel* kernel);

// In these two, what the driver blames on the caller is `invalid_argument`.

/// A null `value` asks for local memory.
void set_value_argument(_cl_kernel* kernel, std::uint32_t index, const void* value, std::size_t bytes);
/// `group` is empty, or as long as `items`.
void enqueue_kernel(_cl_kernel* kernel, _cl_command_queue* queue, std::span<const std::size_t> items,
                    std::span<const std::size_t> group);

}  // namespace forebay::detail::opencl
