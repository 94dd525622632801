#pragma once

#include <forebay/opencl.hpp>

#include <cstdint>
#include <functional>
#include <memory>

#include "backend/backend.hpp"

// What <forebay/opencl.hpp> needs of the back end. It names no OpenCL header, and a build that leaves the
// back end out still has the functions, which then throw.
namespace forebay::detail::opencl {

class InteropBackend : public Backend {
 public:
  [[nodiscard]] virtual _cl_context* context() = 0;
  [[nodiscard]] virtual _cl_device_id* device_id() const noexcept = 0;
  [[nodiscard]] virtual forebay::opencl::Location locate(const void* pointer) = 0;
  /// `part` lies in `block`, which is live, and starts at the device's alignment.
  [[nodiscard]] virtual _cl_mem* sub_buffer(Range block, Range part) = 0;
  /// Throws `Error` unless the kernel is of this context.
  virtual void check_kernel(_cl_kernel* kernel) = 0;
  /// For an image parameter that is not read. Null on a device without images.
  [[nodiscard]] virtual _cl_mem* placeholder_image() = 0;
};

// No handle given to these is null.

/// The one back end of that pair, made if there is none yet.
[[nodiscard]] Backend& backend_of(_cl_context* context, _cl_device_id* device);
[[nodiscard]] Backend& backend_of(_cl_command_queue* queue);
/// Takes a back end's new default queue, while the old one still lives.
using AdoptQueue = std::function<void(NativeStream)>;
/// The back end's part of `detail::rewrap_context`.
[[nodiscard]] bool replace_context(InteropBackend& backend, _cl_context* context, const AdoptQueue& adopt);
[[nodiscard]] std::shared_ptr<BackendEvent> share_event(_cl_event* event);
/// `buffer` may be null.
void set_buffer_argument(_cl_kernel* kernel, std::uint32_t index, _cl_mem* buffer);
void set_offset_argument(_cl_kernel* kernel, std::uint32_t index, std::uint64_t offset);

}  // namespace forebay::detail::opencl
