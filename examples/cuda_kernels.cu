// Your own CUDA kernels on Forebay's memory: a block that two streams use, and a graph with scratch memory.
#include <cuda_runtime.h>
#include <forebay/cuda/stream.hpp>
#include <forebay/forebay.hpp>

#include <cstdio>
#include <stdexcept>

namespace {

constexpr int count = 1 << 20;
constexpr std::size_t bytes = count * sizeof(int);

__global__ void add_one(int* to, const int* from) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  to[i] = from[i] + 1;
}

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error{cudaGetErrorString(status)};
}

void launch_add_one(void* to, const void* from, const forebay::Stream& stream) {
  add_one<<<count / 256, 256, 0, forebay::cuda_stream(stream)>>>(static_cast<int*>(to),
                                                                 static_cast<const int*>(from));
  check(cudaGetLastError());
}

// Returns a block of ones, for use on `compute`.
void* make_ones(const forebay::Pool& pool, const forebay::Stream& compute) {
  const forebay::Stream upload{pool.device()};
  void* zeros = pool.allocate(bytes, upload);
  forebay::fill(zeros, 0, bytes, upload);

  void* ones = pool.allocate(bytes, compute);
  compute.wait(upload.record());
  launch_add_one(ones, zeros, compute);
  forebay::record_use(zeros, compute);  // So the free below also waits for that kernel.
  pool.free(zeros, upload);
  return ones;
}

// Captures "add two". The scratch block is freed, but nothing else gets it while `memory` is held.
cudaGraph_t capture_add_two(void* values, const forebay::Pool& pool, const forebay::Stream& stream,
                            const forebay::GraphMemory& memory) {
  const forebay::CaptureScope scope{stream, memory};
  check(cudaStreamBeginCapture(forebay::cuda_stream(stream), cudaStreamCaptureModeGlobal));
  void* scratch = pool.allocate(bytes, stream);
  launch_add_one(scratch, values, stream);
  launch_add_one(values, scratch, stream);
  pool.free(scratch, stream);
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(forebay::cuda_stream(stream), &graph));
  return graph;
}

int run() {
  const forebay::Device device{"cuda:0"};
  const forebay::Pool pool{device};
  const forebay::Stream stream{device};
  void* values = make_ones(pool, stream);

  const forebay::GraphMemory memory;
  cudaGraph_t graph = capture_add_two(values, pool, stream, memory);
  cudaGraphExec_t add_two = nullptr;
  check(cudaGraphInstantiate(&add_two, graph));
  for (int step = 0; step < 10; ++step) check(cudaGraphLaunch(add_two, forebay::cuda_stream(stream)));

  int first = 0;
  forebay::copy(&first, values, sizeof first, stream);
  pool.free(values, stream);
  stream.synchronize();
  check(cudaGraphExecDestroy(add_two));
  check(cudaGraphDestroy(graph));
  memory.release();

  std::printf("1 + 10 x 2 = %d on %s\n", first, device.description().c_str());
  return first == 21 ? 0 : 1;
}

}  // namespace

int main() {
  try {
    return run();
  } catch (const forebay::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return error.code() == forebay::ErrorCode::unavailable ? 77 : 1;
  }
}
