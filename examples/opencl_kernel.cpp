// Runs an OpenCL kernel of the program's own on pooled memory, on "opencl:0" or the device that is named.
#include <CL/cl.h>

#include <forebay/forebay.hpp>
#include <forebay/opencl.hpp>

#include <cstdio>
#include <exception>
#include <vector>

namespace {

cl_kernel build_doubler(const forebay::Device& device) {
  cl_program program = forebay::opencl::build_program(
      device, "kernel void twice(global float* x) { x[get_global_id(0)] *= 2; }");
  cl_kernel kernel = clCreateKernel(program, "twice", nullptr);
  clReleaseProgram(program);
  return kernel;
}

bool double_ten_times(const forebay::Device& device) {
  const forebay::Stream stream{device};
  const forebay::Pool pool{device};
  cl_kernel kernel = build_doubler(device);

  const std::size_t count = 1 << 20;
  const std::size_t bytes = count * sizeof(float);
  std::vector<float> numbers(count, 1);
  for (int round = 0; round < 10; ++round) {
    void* block = pool.allocate(bytes, stream);  // Only the first round reaches the driver.
    forebay::copy(block, numbers.data(), bytes, stream);
    forebay::opencl::set_argument(kernel, 0, block);
    forebay::opencl::launch(kernel, stream, {count});
    forebay::copy(numbers.data(), block, bytes, stream);
    pool.free(block, stream);  // There is no need to wait: reuse follows the queue's order.
  }
  stream.synchronize();
  clReleaseKernel(kernel);

  std::printf("%s doubled 1 ten times to %g, in %s of device memory\n", device.description().c_str(),
              numbers.back(), forebay::format_size(pool.stats().peak_reserved_bytes).c_str());
  return numbers == std::vector<float>(count, 1024);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return double_ten_times(forebay::Device{argc > 1 ? argv[1] : "opencl:0"}) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
