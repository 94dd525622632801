#include "kernels.hpp"

#include <stdexcept>
#include <string>

#include "sky.hpp"

namespace stars {
namespace {

constexpr const char* kernel_source =
#include "kernels.cl.inc"
    ;

// Fixed, since PoCL compiles a kernel again for each size.
constexpr std::size_t group_size = 64;

void require_success(cl_int status, const std::string& call) {
  if (status != CL_SUCCESS) throw std::runtime_error{call + " failed with " + std::to_string(status)};
}

cl_program build(const forebay::Device& device) {
  const auto define = [](const std::string& name, int value) {
    return " -D" + name + '=' + std::to_string(value);
  };
  return forebay::opencl::build_program(
      device,
      std::string{forebay::opencl::array_source()} + forebay::opencl::texture_source() + kernel_source,
      "-cl-std=CL2.0" + define("WIDTH", width) + define("SAMPLE_STEP", sample_step) +
          define("THRESHOLD", threshold) + define("STAMP_RADIUS", stamp_radius));
}

}  // namespace

Kernels::Kernels(const forebay::Stream& stream)
    : stream_{stream}, program_{build(stream.device()), clReleaseProgram} {}

Kernels::Kernel Kernels::create(const char* name) const {
  cl_int status = CL_SUCCESS;
  Kernel kernel{clCreateKernel(program_.get(), name, &status), clReleaseKernel};
  require_success(status, std::string{"clCreateKernel of "} + name);
  return kernel;
}

void Kernels::enqueue(cl_kernel kernel, std::size_t count) const {
  const std::size_t items = (count + group_size - 1) / group_size * group_size;
  require_success(clEnqueueNDRangeKernel(forebay::opencl::queue(stream_), kernel, 1, nullptr, &items,
                                         &group_size, 0, nullptr, nullptr),
                  "clEnqueueNDRangeKernel");
}

}  // namespace stars
