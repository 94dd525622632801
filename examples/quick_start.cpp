// Allocates on a device, copies there and back, and frees, all in stream order.
//
// usage: example_quick_start [DEVICE]    such as host, cuda:0 or opencl:0; by default sim:0
#include <forebay/forebay.hpp>

#include <cstdlib>
#include <iostream>
#include <vector>

int main(int argc, char** argv) try {
  const forebay::Device device{argc > 1 ? argv[1] : "sim:0"};
  const forebay::Stream stream{device};
  const forebay::Pool pool{device, {.limit = 1 << 30}};

  const std::vector<float> input(1 << 20, 1.5F);
  std::vector<float> output(input.size());
  const std::size_t bytes = input.size() * sizeof(float);

  void* block = pool.allocate(bytes, stream);
  forebay::copy(block, input.data(), bytes, stream);
  forebay::copy(output.data(), block, bytes, stream);
  pool.free(block, stream);  // Safe although the copies may not have run: the free is ordered after them.
  stream.synchronize();

  std::cout << "at most " << forebay::format_size(pool.stats().peak_in_use_bytes) << " was in use on "
            << device.name() << '\n';
  return output == input ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const forebay::Error& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
