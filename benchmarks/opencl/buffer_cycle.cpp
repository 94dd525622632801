// Get memory, run a kernel over all of it, wait, release: from a pool, and with clCreateBuffer.
//
// usage: forebay_opencl_benchmark [DEVICE]
#include <forebay/forebay.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <vector>

#include "opencl/kernel.hpp"

namespace {

using namespace forebay;
using test::check;

constexpr int rounds = 41;
constexpr const char* source =
    "kernel void stamp(global uint* words, uint mark) { words[get_global_id(0)] = mark + get_global_id(0); }";

class Cycles {
 public:
  Cycles(const Device& device, std::size_t bytes)
      : bytes_{bytes},
        stream_{device},
        pool_{device},
        kernel_{device, source, "stamp"},
        kept_{new_buffer()} {}
  Cycles(const Cycles&) = delete;
  Cycles& operator=(const Cycles&) = delete;
  ~Cycles() { clReleaseMemObject(kept_); }

  void with_driver() {
    cl_mem buffer = new_buffer();
    kernel_.set(0, buffer);
    stamp_and_check(buffer);
    check(clReleaseMemObject(buffer));
  }

  void with_pool() {
    void* block = pool_.allocate(bytes_, stream_);
    opencl::set_argument(kernel_.get(), 0, block);
    stamp_and_check(opencl::sub_buffer(block));
    pool_.free(block, stream_);
  }

  /// The floor for any allocator.
  void with_kept_buffer() {
    kernel_.set(0, kept_);
    stamp_and_check(kept_);
  }

 private:
  [[nodiscard]] cl_mem new_buffer() const {
    return test::make(clCreateBuffer, opencl::context(stream_.device()), cl_mem_flags{CL_MEM_READ_WRITE},
                      bytes_, nullptr);
  }

  void stamp_and_check(cl_mem memory) {
    cl_command_queue queue = opencl::queue(stream_);
    const std::size_t words = bytes_ / sizeof(cl_uint);
    kernel_.set(1, ++mark_);
    kernel_.run(queue, words);
    cl_uint last = 0;
    check(clEnqueueReadBuffer(queue, memory, CL_TRUE, bytes_ - sizeof last, sizeof last, &last, 0, nullptr,
                              nullptr));
    if (last != mark_ + words - 1) throw std::runtime_error{"the kernel's last word is wrong"};
  }

  std::size_t bytes_;
  Stream stream_;
  Pool pool_;
  test::Kernel kernel_;
  cl_mem kept_;
  cl_uint mark_{};
};

double median(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

void compare(const Device& device, std::size_t bytes) {
  Cycles cycles{device, bytes};
  constexpr std::array contenders{&Cycles::with_driver, &Cycles::with_pool, &Cycles::with_kept_buffer};
  for (const auto warm_up : contenders) std::invoke(warm_up, cycles);

  // Each round takes the next order, so that none always inherits another's cache or clean-up.
  std::array<std::size_t, contenders.size()> order{0, 1, 2};
  std::array<std::vector<double>, contenders.size()> microseconds;
  for (int round = 0; round < rounds; ++round, std::next_permutation(order.begin(), order.end())) {
    for (const std::size_t each : order) {
      const auto start = std::chrono::steady_clock::now();
      std::invoke(contenders[each], cycles);
      const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
      microseconds[each].push_back(taken.count());
    }
  }
  const double driver = median(microseconds[0]);
  const double pool = median(microseconds[1]);
  std::printf("%8s %15.1f %10.1f %12.1f %9.2f\n", format_size(bytes).c_str(), driver, pool,
              median(microseconds[2]), driver / pool);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const Device device{argc > 1 ? argv[1] : "opencl:0"};
    std::printf("%s: median microseconds of %d interleaved rounds\n", device.description().c_str(), rounds);
    std::printf("%8s %15s %10s %12s %9s\n", "size", "clCreateBuffer", "pool", "kept buffer", "speed-up");
    for (const char* size : {"4KiB", "1MiB", "16MiB", "64MiB", "256MiB"}) compare(device, parse_size(size));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
