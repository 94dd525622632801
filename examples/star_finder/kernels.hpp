// The OpenCL side: builds kernels.cl, and queues its kernels by name.
#pragma once

#include <CL/cl.h>

#include <forebay/opencl.hpp>

#include <cstddef>
#include <memory>
#include <string>

#include "sky.hpp"

namespace stars {

class Kernels {
 public:
  explicit Kernels(const forebay::Stream& stream)
      : stream_{stream},
        program_{forebay::opencl::build_program(stream.device(), source, options()), clReleaseProgram} {}

  /// Each kernel takes `count` first, then `values`.
  void run(const char* name, std::size_t count, const auto&... values) const {
    const std::unique_ptr<_cl_kernel, decltype(&clReleaseKernel)> kernel{
        clCreateKernel(program_.get(), name, nullptr), clReleaseKernel};
    const std::size_t items = (count + group_size - 1) / group_size * group_size;
    forebay::opencl::launch(kernel.get(), stream_, {items}, {group_size}, static_cast<cl_int>(count),
                            values...);
  }

 private:
  static constexpr const char* source =
#include "kernels.cl.inc"
      ;
  /// Fixed, since PoCL compiles a kernel again for each size.
  static constexpr std::size_t group_size = 64;

  static std::string options() {
    using std::to_string;
    return "-cl-std=CL2.0 -DWIDTH=" + to_string(width) + " -DSAMPLE_STEP=" + to_string(sample_step) +
           " -DTHRESHOLD=" + to_string(threshold) + " -DSTAMP_RADIUS=" + to_string(stamp_radius);
  }

  forebay::Stream stream_;
  std::unique_ptr<_cl_program, decltype(&clReleaseProgram)> program_;
};

}  // namespace stars
