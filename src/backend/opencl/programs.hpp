#pragma once

#include <forebay/opencl.h>

#include <string>

// Programs, for the adapter. As in interop.hpp, no OpenCL header is named and no handle is null.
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

}  // namespace forebay::detail::opencl
