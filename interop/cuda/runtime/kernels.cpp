// Launches, and the functions that nvcc's generated code calls.
#include "runtime/runtime.hpp"

using namespace cuda_stand_in;

namespace {

struct Dimensions {
  unsigned x, y, z;
};

/// The start of `cudaLaunchConfig_t`.
struct Configuration {
  Dimensions grid;
  Dimensions block;
  std::size_t shared_bytes;
  CUstream stream;
};

/// The start of `cudaFuncAttributes`.
struct FunctionAttributes {
  std::size_t shared_bytes, constant_bytes, local_bytes;
  int max_threads, registers, ptx_version, binary_version, cache_mode, max_dynamic_shared_bytes;
};

// An argument of a launch may itself launch, but only before the outer one is pushed.
thread_local Configuration pushed_configuration;

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void* /*image*/) {
  static void* handle;
  return &handle;
}

void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaRegisterFunction() {}
void __cudaRegisterVar() {}

unsigned __cudaPushCallConfiguration(Dimensions grid, Dimensions block, std::size_t shared_bytes,
                                     CUstream stream) {
  pushed_configuration = {grid, block, shared_bytes, stream};
  return 0;
}

CUresult __cudaPopCallConfiguration(Dimensions* grid, Dimensions* block, std::size_t* shared_bytes,
                                    CUstream* stream) {
  *grid = pushed_configuration.grid;
  *block = pushed_configuration.block;
  *shared_bytes = pushed_configuration.shared_bytes;
  *stream = pushed_configuration.stream;
  return CUDA_SUCCESS;
}

CUresult __cudaGetKernel(const void** kernel, const void* function) {
  *kernel = function;
  return CUDA_SUCCESS;
}

CUresult cudaLaunchKernel(const void* /*function*/, Dimensions /*grid*/, Dimensions /*block*/,
                          void** /*arguments*/, std::size_t /*shared_bytes*/, CUstream stream) {
  return in_context([&] { return launch(stream, {}); });
}

[[gnu::alias("cudaLaunchKernel")]] decltype(cudaLaunchKernel) __cudaLaunchKernel;
[[gnu::alias("cudaLaunchKernel")]] decltype(cudaLaunchKernel) cudaLaunchCooperativeKernel;

CUresult cudaLaunchKernelExC(const Configuration* configuration) {
  return in_context([&] { return launch(configuration->stream, {}); });
}

CUresult cudaFuncGetAttributes(FunctionAttributes* attributes) {
  *attributes = {};
  attributes->max_threads = attribute_of_card(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  attributes->registers = 32;
  // CUB refuses a version that it was not compiled for, and wheels serve 8.9 with their code for 8.6.
  attributes->ptx_version = attributes->binary_version =
      settings().capability == 89 ? 86 : settings().capability;
  attributes->max_dynamic_shared_bytes = attribute_of_card(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
  return CUDA_SUCCESS;
}

CUresult cudaFuncSetAttribute() {
  return CUDA_SUCCESS;
}

CUresult cudaMemcpyToSymbol() {
  return CUDA_SUCCESS;
}

CUresult cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) {
  *blocks = 2;
  return CUDA_SUCCESS;
}

CUresult cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks);
}

}  // extern "C"
