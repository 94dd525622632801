// The solver of solver.hpp with CUDA kernels, on "cuda:0".
#include <cuda_runtime.h>
#include <forebay/cuda/stream.hpp>

#include <stdexcept>

#include "solver.hpp"

namespace {

using Input = forebay::ArrayView<const float>;
using Output = forebay::ArrayView<float>;
using solver::Grid;

__device__ std::size_t thread_number() {
  return blockIdx.x * blockDim.x + threadIdx.x;
}

// A view carries its shape.
__global__ void laplacian_kernel(Output out, Input u) {
  const std::size_t rows = u.shape().extent(0);
  const std::size_t columns = u.shape().extent(1);
  const std::size_t i = thread_number() / columns;
  const std::size_t j = thread_number() % columns;
  out(i, j) = 4 * u(i, j) - (i > 0 ? u(i - 1, j) : 0) - (i + 1 < rows ? u(i + 1, j) : 0) -
              (j > 0 ? u(i, j - 1) : 0) - (j + 1 < columns ? u(i, j + 1) : 0);
}

__global__ void combine_kernel(Output y, float a, Input x, float b) {
  y[thread_number()] = a * x[thread_number()] + b * y[thread_number()];
}

// A kernel that takes plain pointers can read the shape record instead.
__global__ void row_dots_kernel(float* out, const float* x, const float* y, const std::int64_t* shape) {
  const std::size_t columns = forebay_shape_extent(shape, 1);
  const std::size_t row = thread_number();
  float sum = 0;
  for (std::size_t at = row * columns; at < (row + 1) * columns; ++at) sum += x[at] * y[at];
  out[row] = sum;
}

struct Kernels {
  void laplacian(const Grid& out, const Grid& u) const {
    queue(laplacian_kernel, out.size(), out.overwrite_device(), u.read_device());
  }
  void combine(const Grid& y, float a, const Grid& x, float b) const {
    queue(combine_kernel, y.size(), y.write_device(), a, x.read_device(), b);
  }
  void row_dots(const Grid& out, const Grid& x, const Grid& y) const {
    queue(row_dots_kernel, out.size(), out.overwrite_device().data(), x.read_device().data(),
          y.read_device().data(), x.device_shape());
  }

  template <class... Arguments>
  void queue(void (*kernel)(Arguments...), std::size_t items, Arguments... arguments) const {
    kernel<<<items / solver::side, solver::side, 0, stream>>>(arguments...);
    if (const cudaError_t status = cudaGetLastError()) throw std::runtime_error{cudaGetErrorString(status)};
  }

  cudaStream_t stream;
};

}  // namespace

int main() {
  try {
    const forebay::Stream stream{forebay::Device{"cuda:0"}};
    return solver::run(Kernels{forebay::cuda_stream(stream)}, stream) ? 0 : 1;
  } catch (const forebay::Error& error) {
    std::cerr << error.what() << '\n';
    return error.code() == forebay::ErrorCode::unavailable ? 77 : 1;
  }
}
