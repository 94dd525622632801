// Finds the stars in a frame that is larger than the device, one band of rows at a time.
#pragma once

#include <forebay/forebay.hpp>

#include <span>
#include <vector>

#include "kernels.hpp"
#include "sky.hpp"

namespace stars {

class Pipeline {
 public:
  /// Its buffers, its workspace and its pipe take their device memory from `pool`.
  Pipeline(const forebay::Pool& pool, const forebay::Stream& stream);

  /// Writes the smoothed frame, less the sky, to `clean`, and returns the stars in order. Both frames are
  /// managed memory.
  [[nodiscard]] std::vector<Star> find_stars(std::span<const Pixel> raw, std::span<Pixel> clean) const;

  [[nodiscard]] const forebay::Workspace& scratch() const { return scratch_; }

 private:
  struct Band;
  using Image = forebay::Array<Pixel>;

  [[nodiscard]] Image smoothed(std::span<const Pixel> window) const;
  [[nodiscard]] int sky_level(const Image& smooth, const Band& band) const;
  void subtract_sky(const Image& smooth, const Band& band, int sky, std::span<Pixel> clean) const;
  [[nodiscard]] forebay::Buffer cut_stamps(const Image& smooth, const Band& band, int sky) const;
  [[nodiscard]] std::vector<Star> download(const std::vector<forebay::Buffer>& parts) const;

  forebay::Pool pool_;
  forebay::Stream stream_;
  Kernels kernels_;
  forebay::Buffer curve_;
  forebay::Workspace scratch_;
  forebay::Pipe<cl_int> peaks_;
};

}  // namespace stars
