#include "adapters/interop_options.hpp"

#include "base/options.hpp"

namespace forebay::detail {

const std::string& hip_backend() {
  return process_options().hip_backend;
}

}  // namespace forebay::detail
