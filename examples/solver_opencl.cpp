// The solver of solver.hpp with OpenCL kernels, on "opencl:0" or the device that is named.
#include <CL/cl.h>

#include <forebay/opencl.hpp>

#include <exception>
#include <memory>

#include "solver.hpp"

namespace {

using solver::Grid;

constexpr const char* kernel_source = R"(
kernel void laplacian(FOREBAY_ARRAY(float, out), FOREBAY_ARRAY(const float, u), FOREBAY_SHAPE(u)) {
  const long rows = forebay_shape_extent(FOREBAY_RECORD(u), 0);
  const long columns = forebay_shape_extent(FOREBAY_RECORD(u), 1);
  const long at = get_global_id(0), i = at / columns, j = at % columns;
  global const float* p = FOREBAY_DATA(const float, u) + at;
  FOREBAY_DATA(float, out)[at] = 4 * p[0] - (i > 0 ? p[-columns] : 0) - (i + 1 < rows ? p[columns] : 0) -
                                 (j > 0 ? p[-1] : 0) - (j + 1 < columns ? p[1] : 0);
}

kernel void combine(FOREBAY_ARRAY(float, y), FOREBAY_ARRAY(const float, x), float2 factors) {
  global float* p = FOREBAY_DATA(float, y) + get_global_id(0);
  *p = factors.x * FOREBAY_DATA(const float, x)[get_global_id(0)] + factors.y * *p;
}

kernel void row_dots(FOREBAY_ARRAY(float, out), FOREBAY_ARRAY(const float, x), FOREBAY_ARRAY(const float, y),
                     FOREBAY_SHAPE(x)) {
  const long columns = forebay_shape_extent(FOREBAY_RECORD(x), 1), row = get_global_id(0);
  float sum = 0;
  for (long at = row * columns; at < (row + 1) * columns; ++at) {
    sum += FOREBAY_DATA(const float, x)[at] * FOREBAY_DATA(const float, y)[at];
  }
  FOREBAY_DATA(float, out)[row] = sum;
}
)";

class Kernels {
 public:
  explicit Kernels(const forebay::Stream& stream) : stream_{stream} {
    cl_program program = forebay::opencl::build_program(stream.device(), kernel_source);
    laplacian_.reset(clCreateKernel(program, "laplacian", nullptr), clReleaseKernel);
    combine_.reset(clCreateKernel(program, "combine", nullptr), clReleaseKernel);
    row_dots_.reset(clCreateKernel(program, "row_dots", nullptr), clReleaseKernel);
    clReleaseProgram(program);
  }

  void laplacian(const Grid& out, const Grid& u) const {
    run(laplacian_, out.size(), out.overwrite_device(), u.read_device(), u.device_shape());
  }

  void combine(const Grid& y, float a, const Grid& x, float b) const {
    run(combine_, y.size(), y.write_device(), x.read_device(), cl_float2{{a, b}});
  }

  void row_dots(const Grid& out, const Grid& x, const Grid& y) const {
    run(row_dots_, out.size(), out.overwrite_device(), x.read_device(), y.read_device(), x.device_shape());
  }

 private:
  using Kernel = std::shared_ptr<_cl_kernel>;

  void run(const Kernel& kernel, std::size_t items, const auto&... values) const {
    forebay::opencl::launch(kernel.get(), stream_, {items}, {solver::side}, values...);
  }

  forebay::Stream stream_;
  Kernel laplacian_;
  Kernel combine_;
  Kernel row_dots_;
};

}  // namespace

int main(int argc, char** argv) {
  try {
    const forebay::Stream stream{forebay::Device{argc > 1 ? argv[1] : "opencl:0"}};
    return solver::run(Kernels{stream}, stream) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
