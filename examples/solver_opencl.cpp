// The solver of solver.hpp with OpenCL kernels, on "opencl:0" or the device that is named.
#include <CL/cl.h>

#include <forebay/opencl.hpp>

#include <memory>
#include <stdexcept>
#include <string>

#include "solver.hpp"

namespace {

using forebay::Access;
using forebay::opencl::set_array;
using forebay::opencl::set_shape;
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

void check(cl_int status) {
  if (status != CL_SUCCESS) throw std::runtime_error{"OpenCL failed with " + std::to_string(status)};
}

class Kernels {
 public:
  explicit Kernels(const forebay::Stream& stream) : queue_{forebay::opencl::queue(stream)} {
    const char* sources[]{forebay::opencl::array_source(), kernel_source};
    cl_int status = CL_SUCCESS;
    const std::unique_ptr<_cl_program, decltype(&clReleaseProgram)> program{
        clCreateProgramWithSource(forebay::opencl::context(stream.device()), 2, sources, nullptr, &status),
        clReleaseProgram};
    check(status);
    check(clBuildProgram(program.get(), 0, nullptr, "", nullptr, nullptr));
    for (const auto& [kernel, name] :
         {std::pair{&laplacian_, "laplacian"}, {&combine_, "combine"}, {&row_dots_, "row_dots"}}) {
      kernel->reset(clCreateKernel(program.get(), name, &status), clReleaseKernel);
      check(status);
    }
  }

  void laplacian(const Grid& out, const Grid& u) const {
    set_array(laplacian_.get(), 0, out, Access::overwrite);
    set_array(laplacian_.get(), 2, u, Access::read);
    set_shape(laplacian_.get(), 4, u);
    queue(laplacian_, out.size());
  }

  void combine(const Grid& y, float a, const Grid& x, float b) const {
    const cl_float2 factors{{a, b}};
    set_array(combine_.get(), 0, y, Access::write);
    set_array(combine_.get(), 2, x, Access::read);
    check(clSetKernelArg(combine_.get(), 4, sizeof factors, &factors));
    queue(combine_, y.size());
  }

  void row_dots(const Grid& out, const Grid& x, const Grid& y) const {
    set_array(row_dots_.get(), 0, out, Access::overwrite);
    set_array(row_dots_.get(), 2, x, Access::read);
    set_array(row_dots_.get(), 4, y, Access::read);
    set_shape(row_dots_.get(), 6, x);
    queue(row_dots_, out.size());
  }

 private:
  using Kernel = std::shared_ptr<_cl_kernel>;

  void queue(const Kernel& kernel, std::size_t items) const {
    check(
        clEnqueueNDRangeKernel(queue_, kernel.get(), 1, nullptr, &items, &solver::side, 0, nullptr, nullptr));
  }

  cl_command_queue queue_;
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
