// The problem: a camera's frame of the night sky, and what is to be made of it.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace stars {

using Pixel = std::uint16_t;

// Odd sizes, so that no band is aligned and the last one is short.
inline constexpr int width = 2001;
inline constexpr int height = 2399;
inline constexpr std::size_t frame_pixels = std::size_t{width} * height;

inline constexpr int levels = 4096;     ///< The sensor has 12 bits.
inline constexpr int band_rows = 128;   ///< The sky's glow varies, so each band has a level of its own.
inline constexpr int sample_step = 16;  ///< That level is the median of every so many pixels.
inline constexpr int threshold = 60;    ///< A star is a peak this far above it.
inline constexpr int blur_radius = 2;
inline constexpr int stamp_radius = 2;
inline constexpr int stamp_side = 2 * stamp_radius + 1;

/// Of that pixel, or of the nearest one in the frame.
inline std::size_t index_of(int x, int y) {
  const int index = std::clamp(y, 0, height - 1) * width + std::clamp(x, 0, width - 1);
  return static_cast<std::size_t>(index);
}

struct Position {
  std::int32_t y{};
  std::int32_t x{};

  friend auto operator<=>(const Position&, const Position&) = default;
};

/// A catalogue's entry, laid out as in kernels.cl.
struct Star {
  Position position;
  /// The light around it, less the sky.
  std::array<std::int32_t, std::size_t{stamp_side} * stamp_side> stamp{};

  friend bool operator==(const Star&, const Star&) = default;
  friend bool operator<(const Star& a, const Star& b) { return a.position < b.position; }
};

/// The light that each raw value stands for.
[[nodiscard]] std::vector<std::uint32_t> response_curve();

/// Fills `raw` with a glow, noise and stars, the same each time. Returns where the stars are, in order.
std::vector<Position> expose(std::span<Pixel> raw);

}  // namespace stars
