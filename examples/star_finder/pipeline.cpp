#include "pipeline.hpp"

#include <forebay/forebay.hpp>

#include <algorithm>

#include "kernels.hpp"

namespace stars {
namespace {

namespace managed = forebay::managed;
using Image = forebay::Array<Pixel>;

constexpr int halo_rows = blur_radius + stamp_radius;
// No two peaks touch, so the pipe never refuses one.
constexpr std::size_t most_peaks = std::size_t{(band_rows + 1) / 2} * ((width + 1) / 2);

/// The rows whose results are wanted, and the window of rows that those depend on.
struct Band {
  int top{};
  int bottom = std::min(top + band_rows, height);
  int window_top = std::max(top - halo_rows, 0);
  int window_bottom = std::min(bottom + halo_rows, height);
  int window_rows = window_bottom - window_top;
  int own = (top - window_top) * width;  ///< The band's first pixel in the window.
  std::size_t pixels = static_cast<std::size_t>(bottom - top) * width;
};

template <class T>
std::span<T> rows_of(std::span<T> frame, int top, int bottom) {
  return frame.subspan(static_cast<std::size_t>(top) * width, static_cast<std::size_t>(bottom - top) * width);
}

forebay::Buffer upload_curve(const forebay::Pool& pool, const forebay::Stream& stream) {
  const std::vector<std::uint32_t> values = response_curve();
  forebay::Buffer curve = pool.buffer(std::span{values}.size_bytes(), "response curve", stream);
  forebay::copy(curve, values, stream);
  stream.synchronize();  // The copy reads `values`.
  return curve;
}

/// Given no place, arrays go to the workspace whose scope is open.
Image smoothed(const Kernels& kernels, const managed::Scope& raw, const forebay::Texture<cl_uint>& curve) {
  Image image{{raw.bytes() / sizeof(Pixel)}};
  const Image across{image.shape()};
  kernels.run("linearise", image.size(), raw, curve, image.overwrite_device());
  kernels.run("blur", image.size(), image.read_device(), cl_int2{{1, 0}}, across.overwrite_device());
  kernels.run("blur", image.size(), across.read_device(), cl_int2{{0, 1}}, image.overwrite_device());
  return image;
}

/// The device counts, and the host takes the median.
int sky_level(const Kernels& kernels, const Image& smooth, const Band& band) {
  const std::size_t samples = (band.pixels + sample_step - 1) / sample_step;
  const forebay::Array<cl_uint> histogram{{levels}};  // All zeros.
  kernels.run("count_levels", samples, smooth.read_device(), band.own, histogram.write_device());

  int level = 0;
  std::size_t seen = 0;
  for (const cl_uint count : histogram.read_host()) {  // Waits for the kernel, and downloads.
    seen += count;
    if (seen > samples / 2) break;
    ++level;
  }
  return level;
}

std::vector<Star> joined(const std::vector<forebay::Array<Star>>& parts) {
  std::vector<Star> found;
  for (const forebay::Array<Star>& part : parts) {
    for (const Star& star : part.read_host()) found.push_back(star);
  }
  std::sort(found.begin(), found.end());  // Work-items reach the pipe in any order.
  return found;
}

}  // namespace

std::vector<Star> find_stars(std::span<const Pixel> raw, std::span<Pixel> clean, const forebay::Pool& pool,
                             const forebay::Stream& stream) {
  const Kernels kernels{stream};
  const forebay::Buffer curve = upload_curve(pool, stream);
  const forebay::Workspace scratch{stream, {.name = "band", .device_pool = pool}};
  const forebay::LabelScope label{"peaks and stars"};  // For all that has no name of its own.
  const forebay::Pipe<cl_int> peaks{pool, most_peaks, stream};
  // The device then gets copies, which it can drop when it needs the room.
  managed::advise(raw.data(), raw.size_bytes(), managed::Advice::set_read_mostly);

  std::vector<forebay::Array<Star>> parts;
  for (int top = 0; top < height; top += band_rows) {
    const Band band{top};
    const auto cycle = scratch.open();
    const auto window = rows_of(raw, band.window_top, band.window_bottom);
    const auto result = rows_of(clean, band.top, band.bottom);
    const managed::Scope in{window.data(), window.size_bytes(), forebay::Access::read, stream};
    const managed::Scope out{result.data(), result.size_bytes(), forebay::Access::write, stream};

    const Image smooth = smoothed(kernels, in, forebay::Texture<cl_uint>{curve});
    const int sky = sky_level(kernels, smooth, band);
    kernels.run("subtract_sky", band.pixels, smooth.read_device(), band.own, band.window_rows, sky, out,
                peaks);

    // The stars outlive the band, so they go to the pool. `size` waits for the kernel.
    const forebay::Array<Star> part{{peaks.size()}, {pool, stream}};
    kernels.run("cut_stamps", part.size(), peaks, smooth.read_device(), band.window_top, band.window_rows,
                sky, part.overwrite_device());
    parts.push_back(part);
  }
  return joined(parts);
}

}  // namespace stars
