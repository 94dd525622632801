#pragma once

#include <CL/cl.h>

#include <forebay/opencl.hpp>

#include <stdexcept>
#include <string>

// A program's own OpenCL code, for the tests and the benchmark.
namespace forebay::test {

inline void check(cl_int status) {
  if (status != CL_SUCCESS) throw std::runtime_error{"OpenCL failed with " + std::to_string(status)};
}

/// Calls a function that makes something, without its last parameter.
template <class Function, class... Arguments>
auto make(Function* function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  auto* made = function(arguments..., &status);
  check(status);
  return made;
}

class Kernel {
 public:
  /// Fixed, since PoCL compiles a kernel again for each.
  static constexpr std::size_t group_size = 64;

  Kernel(const Device& device, const char* source, const char* name) {
    cl_program program = make(clCreateProgramWithSource, opencl::context(device), 1U, &source, nullptr);
    cl_device_id id = opencl::device_id(device);
    check(clBuildProgram(program, 1, &id, "", nullptr, nullptr));
    kernel_ = make(clCreateKernel, program, name);
    clReleaseProgram(program);
  }
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel() { clReleaseKernel(kernel_); }

  [[nodiscard]] cl_kernel get() const { return kernel_; }

  template <class Value>
  void set(cl_uint index, Value value) const {
    check(clSetKernelArg(kernel_, index, sizeof(Value), &value));  // NOLINT(bugprone-sizeof-expression)
  }

  /// `items` is rounded up to whole groups.
  void run(cl_command_queue queue, std::size_t items, cl_event* event = nullptr) const {
    const std::size_t rounded = (items + group_size - 1) / group_size * group_size;
    check(clEnqueueNDRangeKernel(queue, kernel_, 1, nullptr, &rounded, &group_size, 0, nullptr, event));
  }

 private:
  cl_kernel kernel_;
};

}  // namespace forebay::test
