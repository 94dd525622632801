// What a program can ask about an address.
#include <algorithm>

#include "driver/driver.hpp"

using namespace cuda_stand_in;

namespace {

void describe(CUpointer_attribute attribute, void* answer, CUdeviceptr address) {
  constexpr std::array<unsigned, 3> types{CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_HOST, 0};
  const Place place = place_of(address);
  const int device = std::max(holder_of(address), 0);
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      *static_cast<unsigned*>(answer) = types.at(static_cast<std::size_t>(place));
      return;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      *static_cast<bool*>(answer) = is_managed({address, 1});
      return;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      *static_cast<int*>(answer) = place == Place::pageable ? -2 : device;
      return;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      *static_cast<CUdeviceptr*>(answer) = place == Place::pageable ? 0 : address;
      return;
    default:
      refuse(CUDA_ERROR_NOT_SUPPORTED);
  }
}

}  // namespace

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** answers,
                                CUdeviceptr address) {
  return enter("cuPointerGetAttributes", Needs::context, [&] {
    for (unsigned index = 0; index < count; ++index) describe(attributes[index], answers[index], address);
  });
}

CUresult cuPointerGetAttribute(void* answer, CUpointer_attribute attribute, CUdeviceptr address) {
  return enter("cuPointerGetAttribute", Needs::init, [&] {
    if (place_of(address) == Place::pageable) refuse(CUDA_ERROR_INVALID_VALUE);
    describe(attribute, answer, address);
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* start, std::size_t* bytes, CUdeviceptr address) {
  return enter("cuMemGetAddressRange", Needs::context, [&] {
    const Span range = range_of(address);
    if (range.bytes == 0) refuse(CUDA_ERROR_NOT_FOUND);
    if (start != nullptr) *start = range.start;
    if (bytes != nullptr) *bytes = range.bytes;
  });
}
