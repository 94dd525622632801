#include "adapters/interop_options.hpp"

#include "base/options.hpp"

namespace forebay::detail {

const std::string& hip_backend() {
  return process_options().hip_backend;
}

bool pipes_forced() {
  return process_options().pipes_force;
}

}  // namespace forebay::detail
