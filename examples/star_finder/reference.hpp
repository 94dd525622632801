#pragma once

#include <span>
#include <vector>

#include "sky.hpp"

namespace stars {

/// `find_stars` in plain loops over the whole frame, with no Forebay and no OpenCL.
[[nodiscard]] std::vector<Star> find_stars_on_cpu(std::span<const Pixel> raw, std::span<Pixel> clean);

}  // namespace stars
