#include "sky.hpp"

#include <algorithm>
#include <random>

namespace stars {
namespace {

constexpr int cell = 16;  // At most one star in each, so that none touch.

void add_star(std::span<Pixel> raw, Position centre, int brightness) {
  for (int dy = -2; dy <= 2; ++dy) {
    for (int dx = -2; dx <= 2; ++dx) {
      Pixel& pixel = raw[index_of(centre.x + dx, centre.y + dy)];
      pixel = static_cast<Pixel>(pixel + (brightness >> (dx * dx + dy * dy)));
    }
  }
}

}  // namespace

std::vector<std::uint32_t> response_curve() {
  std::vector<std::uint32_t> curve(levels);
  for (std::uint32_t raw = 0; raw < levels; ++raw) curve[raw] = raw / 2 + raw * raw / (2 * levels);
  return curve;
}

std::vector<Position> expose(std::span<Pixel> raw) {
  std::minstd_rand engine{1};
  const auto below = [&](int bound) { return static_cast<int>(engine() % static_cast<unsigned>(bound)); };
  int at = 0;
  for (Pixel& pixel : raw) pixel = static_cast<Pixel>(300 + at++ / width / 4 + below(32));

  std::vector<Position> planted;
  for (int top = 0; top + 2 * cell <= height; top += cell) {
    for (int left = 0; left + 2 * cell <= width; left += cell) {
      if (below(4 * height) >= top - 2 * band_rows) continue;  // None at the top, and ever more below.
      // Cells straddle the bands' edges, and so do some stars.
      planted.push_back({top + 12 + below(8), left + 12 + below(8)});
      add_star(raw, planted.back(), 800 + below(2000));
    }
  }
  std::sort(planted.begin(), planted.end());
  return planted;
}

}  // namespace stars
