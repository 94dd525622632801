#pragma once

#include <map>
#include <utility>

#include "backend/opencl/api.hpp"

namespace forebay::detail::opencl {

/// Bytes of a buffer.
struct Extent {
  std::size_t offset{};
  std::size_t bytes{};

  [[nodiscard]] std::size_t end() const noexcept { return offset + bytes; }
  friend auto operator<=>(const Extent&, const Extent&) = default;
};

/// Whether a failure to make or commit a buffer means that there is no room for it.
[[nodiscard]] bool means_no_room(const DriverError& error) noexcept;

[[nodiscard]] Owned<cl_mem> create_sub_buffer(cl_mem buffer, Extent extent);

/// The sub-buffers of one buffer that users were given. A kernel does not keep its arguments alive, so each
/// is kept for as long as its block may be live; a block that comes back, as in a loop, finds its own again.
class SubBuffers {
 public:
  /// `part` lies in `block`, which is live. So any other block that overlaps it is dead, and is forgotten.
  [[nodiscard]] cl_mem get(cl_mem buffer, Extent block, Extent part);

 private:
  void forget_overlapping(Extent block) noexcept;

  /// Parts by block. The blocks do not overlap.
  std::map<Extent, std::map<Extent, Owned<cl_mem>>> blocks_;
};

}  // namespace forebay::detail::opencl
