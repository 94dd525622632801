#pragma once

#include "driver.hpp"

namespace forebay::pipes {

/// The calls that make kernels, set their arguments and launch them.
void override_kernel_calls(Dispatch& layer);

}  // namespace forebay::pipes
