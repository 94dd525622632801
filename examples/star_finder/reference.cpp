#include "reference.hpp"

#include <algorithm>

namespace stars {
namespace {

using Pixels = std::vector<Pixel>;

Pixels blurred(const Pixels& in, int dx, int dy) {
  Pixels out(in.size());
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      const auto tap = [&](int step) { return in[index_of(x + step * dx, y + step * dy)]; };
      out[index_of(x, y)] =
          static_cast<Pixel>((tap(-2) + 4 * tap(-1) + 6 * tap(0) + 4 * tap(1) + tap(2)) / 16);
    }
  }
  return out;
}

int sky_level(const Pixels& smooth, int top, int bottom) {
  Pixels samples;
  for (std::size_t at = index_of(0, top); at <= index_of(width - 1, bottom - 1); at += sample_step) {
    samples.push_back(smooth[at]);
  }
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

/// Of equal neighbours, the first wins.
bool is_peak(const Pixels& smooth, int x, int y) {
  const std::size_t centre = index_of(x, y);
  for (int dy = -1; dy <= 1; ++dy) {
    for (int dx = -1; dx <= 1; ++dx) {
      const std::size_t other = index_of(x + dx, y + dy);
      if (smooth[other] > smooth[centre] || (smooth[other] == smooth[centre] && other < centre)) return false;
    }
  }
  return true;
}

Star star_at(const Pixels& smooth, int x, int y, int sky) {
  Star star{{y, x}};
  std::size_t next = 0;
  for (int dy = -stamp_radius; dy <= stamp_radius; ++dy) {
    for (int dx = -stamp_radius; dx <= stamp_radius; ++dx)
      star.stamp[next++] = smooth[index_of(x + dx, y + dy)] - sky;
  }
  return star;
}

}  // namespace

std::vector<Star> find_stars_on_cpu(std::span<const Pixel> raw, std::span<Pixel> clean) {
  const std::vector<std::uint32_t> curve = response_curve();
  Pixels light(raw.size());
  std::transform(raw.begin(), raw.end(), light.begin(),
                 [&](Pixel value) { return static_cast<Pixel>(curve[value]); });
  const Pixels smooth = blurred(blurred(light, 1, 0), 0, 1);

  std::vector<Star> found;
  int sky = 0;
  for (int y = 0; y < height; ++y) {
    if (y % band_rows == 0) sky = sky_level(smooth, y, std::min(y + band_rows, height));
    for (int x = 0; x < width; ++x) {
      const int above_sky = smooth[index_of(x, y)] - sky;
      clean[index_of(x, y)] = static_cast<Pixel>(std::max(above_sky, 0));
      if (above_sky >= threshold && is_peak(smooth, x, y)) found.push_back(star_at(smooth, x, y, sky));
    }
  }
  return found;
}

}  // namespace stars
