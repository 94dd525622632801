#include "backend/opencl/images.hpp"

#include <algorithm>
#include <climits>

namespace forebay::detail::opencl {
namespace {

struct Image final : BackendTexture {
  // The specification does not say that an image keeps its buffer alive.
  Owned<cl_mem> buffer;
  Owned<cl_mem> image;
};

// Four channels always: every device with images has these formats, and PoCL has none of two channels.
cl_channel_type channel_for(std::size_t texel_bytes) noexcept {
  if (texel_bytes == sizeof(cl_uchar4)) return CL_UNSIGNED_INT8;
  return texel_bytes == sizeof(cl_ushort4) ? CL_UNSIGNED_INT16 : CL_UNSIGNED_INT32;
}

}  // namespace

std::size_t Images::widest() const {
  cl_device_id device = context_.facts().id;
  if (query<cl_bool>(cl().device_info, device, CL_DEVICE_IMAGE_SUPPORT) == CL_FALSE) return 0;
  // A kernel's coordinate is an int.
  return std::min<std::size_t>(query<std::size_t>(cl().device_info, device, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE),
                               INT_MAX);
}

std::unique_ptr<BackendTexture> Images::image_over(Owned<cl_mem> buffer, std::size_t bytes,
                                                   std::size_t texel_bytes) {
  const cl_image_format format{CL_RGBA, channel_for(texel_bytes)};
  cl_image_desc description{};
  description.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER;
  description.image_width = bytes / texel_bytes;
  description.buffer = buffer.get();
  if (description.image_width > widest()) return nullptr;
  auto made = std::make_unique<Image>();
  try {
    made->image.reset(
        cl().create_image(context_.get(), cl_mem_flags{CL_MEM_READ_ONLY}, &format, &description, nullptr));
  } catch (const DriverError& error) {
    // Drivers that take no sub-buffer, or not at this offset, refuse with various codes.
    if (means_no_room(error)) throw;
    return nullptr;
  }
  made->buffer = std::move(buffer);
  made->handle = address_of(made->image.get());
  return made;
}

std::unique_ptr<BackendTexture> Images::create(Range range, std::size_t texel_bytes) {
  const DeviceMemory::Place place = memory_.locate(range);
  if (!place.whole && place.span.begin % context_.facts().base_alignment == 0) {
    auto alone = image_over(create_sub_buffer(place.buffer, place.span), range.bytes, texel_bytes);
    if (alone) return alone;
  }
  // PoCL refuses that. An image of the segment would cover the blocks ahead, and it is undefined to read one
  // while they are written.
  if (place.span.begin != 0) return nullptr;
  cl().retain_buffer(place.buffer);
  return image_over(Owned<cl_mem>{place.buffer}, range.bytes, texel_bytes);
}

cl_mem Images::placeholder() {
  const std::lock_guard guard{mutex_};
  if (!placeholder_ && widest() != 0) {
    constexpr std::size_t bytes = sizeof(cl_uint4);
    Owned<cl_mem> buffer{cl().create_buffer(context_.get(), cl_mem_flags{CL_MEM_READ_ONLY}, bytes, nullptr)};
    placeholder_ = image_over(std::move(buffer), bytes, bytes);
  }
  return placeholder_ ? static_cast<cl_mem>(pointer_to(placeholder_->handle)) : nullptr;
}

}  // namespace forebay::detail::opencl
