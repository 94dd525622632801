// A producer kernel and a consumer kernel with pipes between them and the host, on "opencl:0" or the device
// that is named. The device need not have pipes.
#include <CL/cl.h>

#include <forebay/forebay.hpp>
#include <forebay/opencl.hpp>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <vector>

namespace {

constexpr const char* source = R"(
  kernel void find_primes(write_only pipe uint primes) {
    uint number = get_global_id(0) + 2;
    for (uint factor = 2; factor * factor <= number; ++factor) {
      if (number % factor == 0) return;
    }
    write_pipe(primes, &number);
  }

  kernel void square(read_only pipe uint primes, write_only pipe ulong squares) {
    uint prime;
    if (read_pipe(primes, &prime) != 0) return;
    ulong product = (ulong)prime * prime;
    write_pipe(squares, &product);
  })";

constexpr std::size_t candidates = 10'000;

bool square_primes(const forebay::Device& device) {
  const forebay::Stream stream{device};
  const forebay::Pipe<cl_uint> primes{device.default_pool(), candidates, stream};
  const forebay::Pipe<std::uint64_t> squares{device.default_pool(), candidates, stream};

  cl_program program = forebay::opencl::build_program(device, source, "-cl-std=CL2.0");
  const auto run = [&](const char* name, const auto&... pipes) {
    cl_kernel kernel = clCreateKernel(program, name, nullptr);
    forebay::opencl::launch(kernel, stream, {candidates}, {}, pipes...);
    clReleaseKernel(kernel);
  };
  run("find_primes", primes);
  run("square", primes, squares);
  clReleaseProgram(program);

  std::vector<std::uint64_t> found(candidates);
  found.resize(squares.drain(found, stream));  // Waits for both kernels.
  std::sort(found.begin(), found.end());
  std::printf("%s passed %zu primes from one kernel to the next\n", device.description().c_str(),
              found.size());
  return found.size() == 1229 && found.front() == 2 * 2 && found.back() == 9973 * 9973;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return square_primes(forebay::Device{argc > 1 ? argv[1] : "opencl:0"}) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
