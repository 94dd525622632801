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
    const Kernel kernel = create(name);
    forebay::opencl::set_arguments(kernel.get(), stream_.device(), static_cast<cl_int>(count), values...);
    enqueue(kernel.get(), count);
  }

 private:
  using Kernel = std::unique_ptr<_cl_kernel, decltype(&clReleaseKernel)>;

  [[nodiscard]] Kernel create(const char* name) const;
  void enqueue(cl_kernel kernel, std::size_t count) const;

  forebay::Stream stream_;
  std::unique_ptr<_cl_program, decltype(&clReleaseProgram)> program_;
};

}  // namespace stars
