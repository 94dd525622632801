// A producer and a consumer joined by an OpenCL pipe. It is plain OpenCL, with nothing of Forebay's in it.
// On a device that has no pipes: forebay run --pipes -- example_pipes_layer
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

const char* source = R"(
  // A pipe suits a producer that does not know beforehand how much it will make.
  kernel void find_primes(write_only pipe uint primes) {
    const uint number = get_global_id(0);
    for (uint factor = 2; factor * factor <= number; ++factor) {
      if (number % factor == 0) return;
    }
    if (number >= 2) write_pipe(primes, &number);
  }

  kernel void mark(read_only pipe uint primes, global uchar* is_prime) {
    uint prime;
    while (read_pipe(primes, &prime) == 0) is_prime[prime] = 1;
  })";

constexpr std::size_t range = 1 << 16;
constexpr cl_uint primes_in_range = 6542;

void stop_unless_ok(cl_int status, const char* call) {
  if (status == CL_SUCCESS) return;
  std::fprintf(stderr, "%s failed with %d\n", call, status);
  std::_Exit(1);
}

/// Makes a kernel whose arguments are `objects`, and queues it.
void launch(cl_command_queue queue, cl_program program, const char* name, std::size_t items,
            const std::vector<cl_mem>& objects) {
  cl_int status = CL_SUCCESS;
  cl_kernel kernel = clCreateKernel(program, name, &status);
  stop_unless_ok(status, "clCreateKernel");
  for (cl_uint i = 0; i < objects.size(); ++i) {
    stop_unless_ok(clSetKernelArg(kernel, i, sizeof(cl_mem), &objects[i]), "clSetKernelArg");
  }
  stop_unless_ok(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, nullptr, 0, nullptr, nullptr),
                 "clEnqueueNDRangeKernel");
  clReleaseKernel(kernel);
}

}  // namespace

int main() {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  stop_unless_ok(clGetPlatformIDs(1, &platform, nullptr), "clGetPlatformIDs");
  stop_unless_ok(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr), "clGetDeviceIDs");
  cl_uint largest_packet = 0;
  clGetDeviceInfo(device, CL_DEVICE_PIPE_MAX_PACKET_SIZE, sizeof largest_packet, &largest_packet, nullptr);
  if (largest_packet == 0) {
    std::fputs("This device has no pipes. Run the program under: forebay run --pipes --\n", stderr);
    return 1;
  }

  cl_int status = CL_SUCCESS;
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
  stop_unless_ok(status, "clCreateContext");
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, nullptr, &status);
  stop_unless_ok(status, "clCreateCommandQueueWithProperties");
  cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, &status);
  stop_unless_ok(status, "clCreateProgramWithSource");
  stop_unless_ok(clBuildProgram(program, 0, nullptr, "-cl-std=CL2.0", nullptr, nullptr), "clBuildProgram");
  cl_mem primes = clCreatePipe(context, 0, sizeof(cl_uint), primes_in_range, nullptr, &status);
  stop_unless_ok(status, "clCreatePipe");
  std::vector<cl_uchar> is_prime(range);
  cl_mem marks = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, range, is_prime.data(), &status);
  stop_unless_ok(status, "clCreateBuffer");

  launch(queue, program, "find_primes", range, {primes});
  launch(queue, program, "mark", 64, {primes, marks});
  stop_unless_ok(clEnqueueReadBuffer(queue, marks, CL_TRUE, 0, range, is_prime.data(), 0, nullptr, nullptr),
                 "clEnqueueReadBuffer");

  clReleaseMemObject(marks);
  clReleaseMemObject(primes);
  clReleaseProgram(program);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
  const auto found = std::count(is_prime.begin(), is_prime.end(), 1);
  std::printf("%td primes below %zu came through the pipe\n", found, range);
  return found == primes_in_range ? 0 : 1;
}
