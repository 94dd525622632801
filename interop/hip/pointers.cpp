// Questions about a pointer.
#include <cstring>

#include "allocations.hpp"

using namespace forebay::hip;

namespace {

template <class T>
void store(void* to, const T& value) noexcept {
  std::memcpy(to, &value, sizeof(T));  // NOLINT(bugprone-sizeof-expression): some answers are pointers
}

hipMemoryType type_of(const Allocation& allocation) noexcept {
  if (allocation.memory == Memory::managed) return hipMemoryTypeUnified;
  return allocation.on_host() ? hipMemoryTypeHost : hipMemoryTypeDevice;
}

void* host_pointer_of(const Allocation& allocation, void* pointer) noexcept {
  return type_of(allocation) == hipMemoryTypeDevice ? nullptr : pointer;
}

/// The widths are those that AMD's runtime writes, which is why a size has 32 bits.
void answer(void* to, hipPointer_attribute attribute, const Allocation& allocation, void* pointer) {
  require(to != nullptr, "the result is null");
  switch (attribute) {
    case HIP_POINTER_ATTRIBUTE_MEMORY_TYPE:
      store<unsigned>(to, type_of(allocation));
      break;
    case HIP_POINTER_ATTRIBUTE_DEVICE_POINTER:
      store(to, pointer);
      break;
    case HIP_POINTER_ATTRIBUTE_HOST_POINTER:
      store(to, host_pointer_of(allocation, pointer));
      break;
    case HIP_POINTER_ATTRIBUTE_BUFFER_ID:
      store(to, allocation.id);
      break;
    case HIP_POINTER_ATTRIBUTE_IS_MANAGED:
      store<unsigned>(to, allocation.memory == Memory::managed ? 1 : 0);
      break;
    case HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      store(to, allocation.gpu->ordinal);
      break;
    case HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      store(to, allocation.base);
      break;
    case HIP_POINTER_ATTRIBUTE_RANGE_SIZE:
      store(to, static_cast<std::uint32_t>(allocation.bytes));
      break;
    case HIP_POINTER_ATTRIBUTE_MAPPED:
      store<unsigned>(to, 1);
      break;
    case HIP_POINTER_ATTRIBUTE_ACCESS_FLAGS:
      store(to, allocation.flags);
      break;
    default:
      fail(attribute >= HIP_POINTER_ATTRIBUTE_CONTEXT && attribute <= HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE
               ? hipErrorNotSupported
               : hipErrorInvalidValue,
           "HIP does not answer that attribute");
  }
}

}  // namespace

hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* pointer) {
  return guarded([&] {
    required(attributes) = {};
    const Allocation allocation = allocation_at(pointer);
    void* const address = const_cast<void*>(pointer);
    *attributes = {type_of(allocation),
                   allocation.gpu->ordinal,
                   address,
                   host_pointer_of(allocation, address),
                   allocation.memory == Memory::managed ? 1 : 0,
                   allocation.flags};
  });
}

hipError_t hipPointerGetAttribute(void* data, hipPointer_attribute attribute, hipDeviceptr_t pointer) {
  return guarded([&] {
    const Allocation allocation = allocation_at(pointer);
    require(
        attribute != HIP_POINTER_ATTRIBUTE_HOST_POINTER || host_pointer_of(allocation, pointer) != nullptr,
        "device memory has no host pointer");
    answer(data, attribute, allocation, pointer);
  });
}

hipError_t hipDrvPointerGetAttributes(unsigned count, hipPointer_attribute* attributes, void** data,
                                      hipDeviceptr_t pointer) {
  return guarded([&] {
    require(count != 0 && attributes != nullptr && data != nullptr, "an array is null or empty");
    const Allocation allocation = allocation_at(pointer);
    for (unsigned i = 0; i < count; ++i) answer(data[i], attributes[i], allocation, pointer);
  });
}

hipError_t hipMemGetAddressRange(hipDeviceptr_t* base, size_t* bytes, hipDeviceptr_t pointer) {
  return guarded([&] {
    const Allocation allocation = allocation_at(pointer, hipErrorNotFound);
    if (base != nullptr) *base = allocation.base;
    if (bytes != nullptr) *bytes = allocation.bytes;
  });
}

hipError_t hipMemPtrGetInfo(void* pointer, size_t* bytes) {
  return guarded([&] { required(bytes) = pointer != nullptr ? allocation_at(pointer).bytes : 0; });
}
