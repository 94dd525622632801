#pragma once

#include "gpu.hpp"

namespace forebay::hip {

void destroy_events(const Gpu& gpu);

}  // namespace forebay::hip
