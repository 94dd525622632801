// What nvcc defines under --default-stream per-thread.
#define CUDA_API_PER_THREAD_DEFAULT_STREAM
#include <forebay/cuda/stream.hpp>

namespace forebay::test {

Stream borrow_null_as_per_thread(const Device& device) {
  return borrow_cuda_stream(device, nullptr);
}

}  // namespace forebay::test
