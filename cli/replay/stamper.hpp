#pragma once

#include <forebay/stream.hpp>

#include <cstddef>
#include <memory>
#include <vector>

namespace forebay::cli {

struct StampedBlock {
  std::byte* data{};
  std::size_t bytes{};   ///< Not 0.
  std::size_t serial{};  ///< Which allocation of the trace it is, from 1. Its stamps derive from this.
};

/// Marks blocks in every 4 KiB page and at both ends, and checks the marks, all in the order of one stream.
class Stamper {
 public:
  using Blocks = std::vector<StampedBlock>;

  Stamper() = default;
  Stamper(const Stamper&) = delete;
  Stamper& operator=(const Stamper&) = delete;
  virtual ~Stamper() = default;

  virtual void stamp(Blocks blocks) = 0;
  /// The blocks may be freed on the stream as soon as this returns.
  virtual void check(Blocks blocks) = 0;
  /// Waits for the checks so far. Throws `WorkFailed`, naming the first wrong byte.
  virtual void settle() = 0;
};

/// Touches only the stamps, with one `launch` for each batch.
[[nodiscard]] std::unique_ptr<Stamper> make_launch_stamper(const Stream& stream);
/// For a device without `launch`. A copy for each stamp would take far longer than moving every byte, so it
/// fills whole blocks and reads them back through `staging_bytes` of pinned memory.
[[nodiscard]] std::unique_ptr<Stamper> make_copy_stamper(const Stream& stream, std::size_t staging_bytes);

}  // namespace forebay::cli
