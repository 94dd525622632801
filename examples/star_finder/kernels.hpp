// The OpenCL side: builds kernels.cl, and queues its kernels by name.
#pragma once

#include <CL/cl.h>

#include <forebay/opencl.hpp>

#include <cstddef>
#include <memory>

namespace stars {

class Kernels {
 public:
  explicit Kernels(const forebay::Stream& stream);

  /// Each kernel takes `count` first, then `values`.
  template <class... Values>
  void run(const char* name, std::size_t count, const Values&... values) const {
    const std::unique_ptr<_cl_kernel, decltype(&clReleaseKernel)> kernel{
        clCreateKernel(program_.get(), name, nullptr), clReleaseKernel};
    const std::size_t items = (count + group_size - 1) / group_size * group_size;
    forebay::opencl::launch(kernel.get(), stream_, {items}, {group_size}, static_cast<cl_int>(count), values...);
  }

 private:
  /// Fixed, since PoCL compiles a kernel again for each size.
  static constexpr std::size_t group_size = 64;

  forebay::Stream stream_;
  std::unique_ptr<_cl_program, decltype(&clReleaseProgram)> program_;
};

}  // namespace stars
