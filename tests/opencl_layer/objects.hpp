#pragma once

#include <CL/cl.h>

#include <fstream>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

// A program's own OpenCL code, for the layer's tests and its benchmark.
namespace forebay::test::cl {

inline void check(cl_int status) {
  if (status != CL_SUCCESS) throw std::runtime_error{"OpenCL failed with " + std::to_string(status)};
}

template <class Handle>
class Object {
 public:
  Object() = default;
  Object(Handle handle, cl_int (*release)(Handle)) : handle_{handle, release} {}

  operator Handle() const { return handle_.get(); }  // NOLINT(google-explicit-constructor)

 private:
  std::shared_ptr<std::remove_pointer_t<Handle>> handle_;
};

using Memory = Object<cl_mem>;
using Program = Object<cl_program>;
using Kernel = Object<cl_kernel>;
using Queue = Object<cl_command_queue>;

/// Calls a function that makes something, without its last parameter.
template <class Handle>
Object<Handle> make(cl_int (*release)(Handle), auto function, const auto&... arguments) {
  cl_int status = CL_SUCCESS;
  Handle made = function(arguments..., &status);
  check(status);
  return {made, release};
}

template <class T>
T info(auto function, auto... arguments) {
  T value{};
  if constexpr (std::is_same_v<T, std::string>) {
    std::size_t size = 0;
    check(function(arguments..., 0, nullptr, &size));
    value.resize(size);
    check(function(arguments..., size, value.data(), nullptr));
    return value.c_str();  // NOLINT(readability-redundant-string-cstr): drops the terminator
  } else {
    check(function(arguments..., sizeof value, &value, nullptr));  // NOLINT(bugprone-sizeof-expression)
    return value;
  }
}

inline std::string read_file(const std::string& path) {
  std::ostringstream text;
  if (!(text << std::ifstream{path}.rdbuf())) throw std::runtime_error{"cannot read " + path};
  return text.str();
}

inline cl_int set_argument(cl_kernel kernel, cl_uint index, cl_mem memory) {
  return clSetKernelArg(kernel, index, sizeof(cl_mem), &memory);
}
inline cl_int set_argument(cl_kernel kernel, cl_uint index, int number) {
  return clSetKernelArg(kernel, index, sizeof number, &number);
}

inline Kernel kernel_of(cl_program program, const char* name, const auto&... arguments) {
  Kernel kernel = make(clReleaseKernel, clCreateKernel, program, name);
  [[maybe_unused]] cl_uint index = 0;
  (check(set_argument(kernel, index++, arguments)), ...);
  return kernel;
}

inline void enqueue(cl_command_queue queue, cl_kernel kernel, std::size_t items, std::size_t group_size,
                    cl_event after = nullptr) {
  check(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, &group_size, after != nullptr ? 1 : 0,
                               after != nullptr ? &after : nullptr, nullptr));
  check(clFlush(queue));
}

inline std::vector<int> read(cl_command_queue queue, cl_mem buffer) {
  std::vector<int> numbers(info<std::size_t>(clGetMemObjectInfo, buffer, CL_MEM_SIZE) / sizeof(int));
  check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, numbers.size() * sizeof(int), numbers.data(), 0,
                            nullptr, nullptr));
  return numbers;
}

/// The first platform's first device.
struct Machine {
  cl_device_id device = nullptr;
  Object<cl_context> context;

  Machine() {
    cl_platform_id platform = nullptr;
    check(clGetPlatformIDs(1, &platform, nullptr));
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
    context = make(clReleaseContext, clCreateContext, nullptr, 1U, &device, nullptr, nullptr);
  }

  [[nodiscard]] Queue queue(cl_queue_properties bits = 0) const {
    const cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, bits, 0};
    return make(clReleaseCommandQueue, clCreateCommandQueueWithProperties, context, device, properties);
  }

  [[nodiscard]] Memory pipe(std::size_t packets, cl_uint packet_size = sizeof(int)) const {
    return make(clReleaseMemObject, clCreatePipe, context, 0U, packet_size, static_cast<cl_uint>(packets),
                nullptr);
  }

  /// Of zeros.
  [[nodiscard]] Memory buffer(std::size_t count) const {
    std::vector<int> zeros(count);
    return make(clReleaseMemObject, clCreateBuffer, context, cl_mem_flags{CL_MEM_COPY_HOST_PTR},
                count * sizeof(int), zeros.data());
  }

  [[nodiscard]] Program program(const std::string& source) const {
    const char* text = source.c_str();
    return make(clReleaseProgram, clCreateProgramWithSource, context, 1U, &text, nullptr);
  }

  [[nodiscard]] std::string log(cl_program built) const {
    return info<std::string>(clGetProgramBuildInfo, built, device, CL_PROGRAM_BUILD_LOG);
  }

  [[nodiscard]] Program build(const std::string& source, const std::string& options = "-cl-std=CL2.0") const {
    Program built = program(source);
    if (clBuildProgram(built, 0, nullptr, options.c_str(), nullptr, nullptr) != CL_SUCCESS) {
      throw std::runtime_error{"the build failed:\n" + log(built)};
    }
    return built;
  }
};

}  // namespace forebay::test::cl
