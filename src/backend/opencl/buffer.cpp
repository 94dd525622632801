#include "backend/opencl/buffer.hpp"

#include <iterator>

namespace forebay::detail::opencl {

bool means_no_room(const DriverError& error) noexcept {
  switch (error.status()) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_RESOURCES:
    case CL_OUT_OF_HOST_MEMORY:
    case CL_MAP_FAILURE:
    case CL_INVALID_BUFFER_SIZE:
      return true;
    default:
      return false;
  }
}

Owned<cl_mem> create_sub_buffer(cl_mem buffer, Span span) {
  const cl_buffer_region region{span.begin, span.bytes()};
  return Owned<cl_mem>{cl().create_sub_buffer(buffer, cl_mem_flags{},
                                              cl_buffer_create_type{CL_BUFFER_CREATE_TYPE_REGION}, &region)};
}

cl_mem SubBuffers::get(cl_mem buffer, Span block, Span part) {
  if (!blocks_.contains(block)) forget_overlapping(block);
  Owned<cl_mem>& sub_buffer = blocks_[block][part];
  if (!sub_buffer) sub_buffer = create_sub_buffer(buffer, part);
  return sub_buffer.get();
}

void SubBuffers::forget_overlapping(Span block) noexcept {
  auto first = blocks_.lower_bound({block.begin, 0});
  if (first != blocks_.begin() && std::prev(first)->first.end > block.begin) --first;
  blocks_.erase(first, blocks_.lower_bound({block.end, 0}));
}

}  // namespace forebay::detail::opencl
