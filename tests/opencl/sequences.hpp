#pragma once

#include <gtest/gtest.h>

#include "opencl/kernel.hpp"
#include "support/checks.hpp"

namespace forebay::test {

/// Kernels that write `first, first + 1, ...` into device memory, and that check it there.
class Sequences {
 public:
  explicit Sequences(const Device& device)
      : writer{device, source, "write_sequence"},
        checker_{device, source, "count_wrong"},
        counters_{device} {}

  void write(void* words, cl_uint count, cl_uint first, const Stream& stream) const {
    opencl::set_argument(writer.get(), 0, words, count * sizeof(cl_uint));
    run_writer(0, count, first, opencl::queue(stream));
  }

  /// With the memory argument already set.
  void run_writer(cl_uint skip, cl_uint count, cl_uint first, cl_command_queue queue,
                  cl_event* event = nullptr) const {
    writer.set(1, skip);
    writer.set(2, count);
    writer.set(3, first);
    writer.run(queue, count, event);
  }

  /// Synchronises the stream.
  [[nodiscard]] cl_uint count_wrong(const void* words, cl_uint count, cl_uint first,
                                    const Stream& stream) const {
    void* counter = allocate_filled(counters_, sizeof(cl_uint), 0, stream);
    opencl::set_argument(checker_.get(), 0, words, count * sizeof(cl_uint));
    opencl::set_argument(checker_.get(), 1, counter);
    checker_.set(2, count);
    checker_.set(3, first);
    checker_.run(opencl::queue(stream), count);
    cl_uint wrong = count;
    copy(&wrong, counter, sizeof wrong, stream);
    counters_.free(counter, stream);
    stream.synchronize();
    return wrong;
  }

  Kernel writer;

 private:
  static constexpr const char* source = R"(
    kernel void write_sequence(global uint* words, uint skip, uint count, uint first) {
      const uint i = get_global_id(0);
      if (words != 0 && i < count) words[skip + i] = first + i;
    }
    kernel void count_wrong(global const uint* words, global uint* wrong, uint count, uint first) {
      const uint i = get_global_id(0);
      if (i < count && words[i] != first + i) atomic_inc(wrong);
    })";

  Kernel checker_;
  Pool counters_;
};

}  // namespace forebay::test
