// Finds the stars in a frame that is larger than the device, one band of rows at a time.
#pragma once

#include <forebay/pool.hpp>
#include <forebay/stream.hpp>

#include <span>
#include <vector>

#include "sky.hpp"

namespace stars {

/// Writes the smoothed frame, less the sky, to `clean`, and returns the stars in order. Both frames are
/// managed memory, and all other device memory comes from `pool`.
[[nodiscard]] std::vector<Star> find_stars(std::span<const Pixel> raw, std::span<Pixel> clean,
                                           const forebay::Pool& pool, const forebay::Stream& stream);

}  // namespace stars
