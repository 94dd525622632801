// Conjugate gradients for Poisson's equation on a square grid, on any device that has three kernels:
//
//   laplacian(out, u)       out = the five-point Laplacian of u, with zeros beyond its edges
//   combine(y, a, x, b)     y = a x + b y
//   row_dots(out, x, y)     out(i) = row i of x . row i of y
//
// solver_opencl.cpp and solver_cuda.cu supply them. The state lives in a pool, and each iteration's scratch
// in a workspace that starts empty and learns its size.
#pragma once

#include <forebay/forebay.hpp>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>

namespace solver {

using Grid = forebay::Array<float>;
inline constexpr std::size_t side = 64;

/// Only the rows' sums travel to the host. Given no place, they go to the current workspace.
template <class Kernels>
float dot(const Kernels& kernels, const Grid& x, const Grid& y) {
  const Grid sums{{side}};
  kernels.row_dots(sums, x, y);
  const auto on_host = sums.read_host();
  return std::accumulate(on_host.begin(), on_host.end(), 0.0F);
}

/// Solves laplacian(x) = b, which it overwrites with the residual. `x` starts as zeros.
template <class Kernels>
void solve(const Kernels& kernels, const Grid& x, const Grid& b, const forebay::Workspace& scratch) {
  const Grid& residual = b;
  const Grid direction{x.shape(), {x.stream().device().default_pool(), x.stream()}};
  float error = 1;
  for (int iteration = 0; iteration < 1000; ++iteration) {
    const auto scope = scratch.open();
    const float new_error = dot(kernels, residual, residual);
    if (new_error < 1e-10F) return;
    kernels.combine(direction, 1, residual, new_error / error);
    error = new_error;

    const Grid image{x.shape()};
    kernels.laplacian(image, direction);
    const float step = error / dot(kernels, direction, image);
    kernels.combine(x, step, direction, 1);
    kernels.combine(residual, -step, image, 1);
  }
}

/// Recovers a known grid from its Laplacian. True if it did, with nothing spilled after the first iteration.
template <class Kernels>
bool run(const Kernels& kernels, const forebay::Stream& stream) {
  const forebay::ArrayPlace lasting{stream.device().default_pool(), stream};
  const Grid known{{side, side}, lasting};
  const auto values = known.overwrite_host();
  for (std::size_t i = 0; i < side; ++i) {
    for (std::size_t j = 0; j < side; ++j) values(i, j) = std::sin(static_cast<float>(i * j) / 500);
  }
  const Grid b{known.shape(), lasting};
  kernels.laplacian(b, known);

  const Grid x{known.shape(), lasting};
  const forebay::Workspace scratch{stream, {.name = "solver"}};
  solve(kernels, x, b, scratch);

  float worst = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const float miss = std::abs(x.read_host()[i] - known.read_host()[i]);
    worst = std::isnan(miss) ? INFINITY : std::max(worst, miss);
  }
  const forebay::WorkspaceStats stats = scratch.stats();
  std::cout << stream.device().description() << ": " << stats.cycles << " iterations, largest error " << worst
            << "\nthe workspace grew " << stats.device.growths << " time, to "
            << forebay::format_size(stats.device.capacity_bytes) << "; the solution was downloaded "
            << x.stats().downloads << " time\n";
  return worst < 1e-3F && stats.device.total_spilled_bytes <= stats.device.capacity_bytes;
}

}  // namespace solver
