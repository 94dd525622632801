#include <forebay/error.hpp>

#include "backend/opencl/interop.hpp"
#include "backend/opencl/programs.hpp"

// The whole back end, in a build with FOREBAY_OPENCL=OFF.
namespace forebay::detail {
namespace {

constexpr const char* reason = "this build of Forebay leaves OpenCL out; rebuild it with -DFOREBAY_OPENCL=ON";

[[noreturn]] void left_out() {
  throw Error{ErrorCode::unavailable, reason};
}

}  // namespace

Discovery discover_opencl() {
  return {BackendStatus::State::left_out, reason, {}};
}

Backend& opencl::backend_of(_cl_context* /*context*/, _cl_device_id* /*device*/) {
  left_out();
}

Backend& opencl::backend_of(_cl_command_queue* /*queue*/) {
  left_out();
}

bool opencl::replace_context(InteropBackend& /*backend*/, _cl_context* /*context*/,
                             const AdoptQueue& /*adopt*/) {
  left_out();
}

std::shared_ptr<BackendEvent> opencl::share_event(_cl_event* /*event*/) {
  left_out();
}

void opencl::set_buffer_argument(_cl_kernel* /*kernel*/, std::uint32_t /*index*/, _cl_mem* /*buffer*/) {
  left_out();
}

void opencl::set_offset_argument(_cl_kernel* /*kernel*/, std::uint32_t /*index*/, std::uint64_t /*offset*/) {
  left_out();
}

_cl_program* opencl::compile(_cl_context* /*context*/, _cl_device_id* /*device*/,
                             const std::string& /*source*/, const std::string& /*options*/) {
  left_out();
}

opencl::KernelOrigin opencl::origin_of(_cl_kernel* /*kernel*/) {
  left_out();
}

std::uint32_t opencl::parameter_count(_cl_kernel* /*kernel*/) {
  left_out();
}

void opencl::set_value_argument(_cl_kernel* /*kernel*/, std::uint32_t /*index*/, const void* /*value*/,
                                std::size_t /*bytes*/) {
  left_out();
}

void opencl::enqueue_kernel(_cl_kernel* /*kernel*/, _cl_command_queue* /*queue*/,
                            std::span<const std::size_t> /*items*/, std::span<const std::size_t> /*group*/) {
  left_out();
}

}  // namespace forebay::detail
