// Pipes in kernels, on a real card.
#include <cuda_runtime.h>
#include <forebay/cuda/stream.hpp>

#include <cstring>
#include <vector>

#include "support/checks.hpp"

namespace forebay::test {
namespace {

class CudaPipes : public testing::Test {
 public:
  static constexpr unsigned blocks = 64;
  static constexpr unsigned columns = 25;
  static constexpr unsigned rows = 8;

  void SetUp() override {
    int count = 0;
    if (const cudaError_t status = cudaGetDeviceCount(&count)) GTEST_SKIP() << cudaGetErrorString(status);
  }

  [[nodiscard]] static Device device() { return Device{"cuda:0"}; }

  template <class End>
  [[nodiscard]] static End end_of(const Pipe<unsigned>& pipe) {
    return pipe;
  }

  [[nodiscard]] unsigned* zeros(std::size_t count) {
    memory_.push_back(device().default_pool(MemoryKind::pinned).buffer(count * sizeof(unsigned)));
    std::memset(memory_.back().data(), 0, memory_.back().bytes());
    return memory_.back().data<unsigned>();
  }

  template <class... Arguments>
  void launch(void (*kernel)(Arguments...), Arguments... arguments) {
    kernel<<<blocks, dim3{columns, rows}, 0, cuda_stream(streams_.emplace_back(device()))>>>(arguments...);
    ASSERT_EQ(cudaGetLastError(), cudaSuccess);
  }

  void finish() {
    for (const Stream& stream : streams_) stream.synchronize();
    streams_.clear();
  }

 private:
  std::vector<Buffer> memory_;
  std::vector<Stream> streams_;
};

}  // namespace
}  // namespace forebay::test

#include "pipe/cuda_cases.hpp"
