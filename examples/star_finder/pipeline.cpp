#include "pipeline.hpp"

#include <algorithm>

namespace stars {
namespace {

namespace managed = forebay::managed;

constexpr int halo_rows = blur_radius + stamp_radius;
// No two peaks touch, so the pipe never refuses one.
constexpr std::size_t peak_capacity = std::size_t{(band_rows + 1) / 2} * ((width + 1) / 2);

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

}  // namespace

/// The rows whose results are wanted, and the window of rows that those depend on.
struct Pipeline::Band {
  int top;
  int bottom = std::min(top + band_rows, height);
  int window_top = std::max(top - halo_rows, 0);
  int window_bottom = std::min(bottom + halo_rows, height);
  int window_rows = window_bottom - window_top;
  int own = (top - window_top) * width;  ///< The band's first pixel in the window.
  std::size_t pixels = static_cast<std::size_t>(bottom - top) * width;
};

Pipeline::Pipeline(const forebay::Pool& pool, const forebay::Stream& stream)
    : pool_{pool},
      stream_{stream},
      kernels_{stream},
      curve_{upload_curve(pool, stream)},
      scratch_{stream, {.name = "band", .device_pool = pool}},
      peaks_{pool, peak_capacity, stream} {}

std::vector<Star> Pipeline::find_stars(std::span<const Pixel> raw, std::span<Pixel> clean) const {
  // The device then gets copies, which it can drop when it needs the room.
  managed::advise(raw.data(), raw.size_bytes(), managed::Advice::set_read_mostly);

  std::vector<forebay::Buffer> parts;
  for (int top = 0; top < height; top += band_rows) {
    const Band band{top};
    const auto scope = scratch_.open();
    const Image smooth = smoothed(rows_of(raw, band.window_top, band.window_bottom));
    const int sky = sky_level(smooth, band);
    subtract_sky(smooth, band, sky, rows_of(clean, band.top, band.bottom));
    parts.push_back(cut_stamps(smooth, band, sky));
  }
  return download(parts);
}

Pipeline::Image Pipeline::smoothed(std::span<const Pixel> window) const {
  const managed::Scope raw{window.data(), window.size_bytes(), forebay::Access::read, stream_};
  Image image{{window.size()}, scratch_};
  const Image across{image.shape(), scratch_};
  kernels_.run("linearise", image.size(), raw, forebay::Texture<cl_uint>{curve_}, image.overwrite_device());
  kernels_.run("blur", image.size(), image.read_device(), cl_int2{{1, 0}}, across.overwrite_device());
  kernels_.run("blur", image.size(), across.read_device(), cl_int2{{0, 1}}, image.overwrite_device());
  return image;
}

/// The device counts and the host takes the median. The histogram is the only array that travels.
int Pipeline::sky_level(const Image& smooth, const Band& band) const {
  const std::size_t samples = (band.pixels + sample_step - 1) / sample_step;
  const forebay::Array<cl_uint> histogram{{levels}, scratch_};  // All zeros.
  kernels_.run("count_levels", samples, smooth.read_device(), band.own, histogram.write_device());

  int level = 0;
  std::size_t seen = 0;
  for (const cl_uint count : histogram.read_host()) {
    seen += count;
    if (seen > samples / 2) break;
    ++level;
  }
  return level;
}

/// Few pixels are peaks, and the pipe packs those for `cut_stamps`.
void Pipeline::subtract_sky(const Image& smooth, const Band& band, int sky, std::span<Pixel> clean) const {
  const managed::Scope out{clean.data(), clean.size_bytes(), forebay::Access::write, stream_};
  kernels_.run("subtract_sky", band.pixels, smooth.read_device(), band.own, band.window_rows, sky, out,
               peaks_);
}

/// The result outlives the band's scope and its size depends on the data, so it comes from the pool.
forebay::Buffer Pipeline::cut_stamps(const Image& smooth, const Band& band, int sky) const {
  const std::size_t count = peaks_.size();
  forebay::Buffer part = pool_.buffer(count * sizeof(Star), "stars", stream_);
  kernels_.run("cut_stamps", count, peaks_, smooth.read_device(), band.window_top, band.window_rows, sky, part);
  return part;
}

std::vector<Star> Pipeline::download(const std::vector<forebay::Buffer>& parts) const {
  std::size_t count = 0;
  for (const forebay::Buffer& part : parts) count += part.view<Star>().size();
  std::vector<Star> found(count);
  std::span<Star> rest = found;
  for (const forebay::Buffer& part : parts) {
    const forebay::View<Star> entries = part.view<Star>();
    forebay::copy(rest.first(entries.size()), entries, stream_);
    rest = rest.subspan(entries.size());
  }
  stream_.synchronize();
  std::sort(found.begin(), found.end());  // Work-items reach the pipe in any order.
  return found;
}

}  // namespace stars
