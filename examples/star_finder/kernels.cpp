#include "kernels.hpp"

#include <string>

#include "sky.hpp"

namespace stars {
namespace {

constexpr const char* kernel_source =
#include "kernels.cl.inc"
    ;

std::string build_options() {
  const auto define = [](const std::string& name, int value) {
    return " -D" + name + '=' + std::to_string(value);
  };
  return "-cl-std=CL2.0" + define("WIDTH", width) + define("SAMPLE_STEP", sample_step) +
         define("THRESHOLD", threshold) + define("STAMP_RADIUS", stamp_radius);
}

}  // namespace

Kernels::Kernels(const forebay::Stream& stream)
    : stream_{stream},
      program_{forebay::opencl::build_program(stream.device(), kernel_source, build_options()), clReleaseProgram} {}

}  // namespace stars
