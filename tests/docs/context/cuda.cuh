// What the manual's CUDA samples take for granted.
#include <thrust/device_vector.h>
#include <thrust/sort.h>
#include <forebay/cuda/stream.hpp>

#include "common.hpp"

namespace manual {

extern dim3 grid, block, blocks, threads;
extern cudaGraph_t graph;
extern cudaStream_t handle;
extern void* pointer;
extern bool converged;
extern forebay::Pipe<float> pipe;

__global__ void kernel(float* values);
__global__ void step(forebay::ArrayView<float> x, forebay::ArrayView<float> sums);
__device__ float compute();
__device__ void use(float packet);

}  // namespace manual
