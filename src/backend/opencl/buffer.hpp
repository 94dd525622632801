#pragma once

#include <map>
#include <utility>

#include "backend/opencl/api.hpp"
#include "base/span.hpp"

namespace forebay::detail::opencl {

/// Whether a failure to make or commit a buffer means that there is no room for it.
[[nodiscard]] bool means_no_room(const DriverError& error) noexcept;

[[nodiscard]] Owned<cl_mem> create_sub_buffer(cl_mem buffer, Span span);

/// The sub-buffers of one buffer that users were given. A kernel does not keep its arguments alive, so each
/// is kept for as long as its block may be live; a block that comes back, as in a loop, finds its own again.
class SubBuffers {
 public:
  /// `part` lies in `block`, which is live. So any other block that overlaps it is dead, and is forgotten.
  [[nodiscard]] cl_mem get(cl_mem buffer, Span block, Span part);

 private:
  void forget_overlapping(Span block) noexcept;

  /// Parts by block. The blocks do not overlap.
  std::map<Span, std::map<Span, Owned<cl_mem>>> blocks_;
};

}  // namespace forebay::detail::opencl
