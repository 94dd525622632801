// Pointer attribute queries.
#include <cstring>

#include "allocations.hpp"

using namespace forebay::hip;

namespace {

template <class T>
void store(void* to, const T& value) noexcept {
  std::memcpy(to, &value, sizeof(T));  // NOLINT(bugprone-sizeof-expression): some answers are pointers
}

hipMemoryType type_of(const Allocation& allocation) noexcept {
  return allocation.on_host() || allocation.memory == Memory::managed ? hipMemoryTypeHost
                                                                      : hipMemoryTypeDevice;
}

/// Older HIP reports managed memory as host memory. Each query began to report `Managed` in a different
/// release.
hipMemoryType reported_type(const Allocation& allocation, [[maybe_unused]] bool says_managed) noexcept {
#if FOREBAY_HIP_SINCE(5, 7)
  if (says_managed && allocation.memory == Memory::managed) return hipMemoryTypeManaged;
#endif
  return type_of(allocation);
}

void* host_pointer_of(const Allocation& allocation, void* pointer) noexcept {
  return type_of(allocation) == hipMemoryTypeDevice ? nullptr : pointer;
}

/// The widths are those that AMD's runtime writes, which is why a size has 32 bits and a boolean has 8. An
/// empty allocation and a null pointer give the answers for memory that HIP does not know.
void answer(void* to, hipPointer_attribute attribute, const Allocation& allocation, void* pointer) {
  require(to != nullptr, "the result is null");
  switch (attribute) {
    case HIP_POINTER_ATTRIBUTE_MEMORY_TYPE:
      store<unsigned>(to, allocation.gpu != nullptr ? reported_type(allocation, FOREBAY_HIP_SINCE(7, 0))
                                                    : hipMemoryType{});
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
      store(to, allocation.memory == Memory::managed);
      break;
    case HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      store(to, allocation.gpu != nullptr ? allocation.gpu->ordinal : hipInvalidDeviceId);
      break;
    case HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      store(to, allocation.base);
      break;
    case HIP_POINTER_ATTRIBUTE_RANGE_SIZE:
      store(to, static_cast<std::uint32_t>(allocation.bytes));
      break;
    case HIP_POINTER_ATTRIBUTE_MAPPED:
      store(to, allocation.gpu != nullptr);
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

extern "C" {

hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* pointer) {
  return guarded([&] {
    required(attributes) = {};
    require(FOREBAY_HIP_SINCE(7, 0) || pointer != nullptr, "the pointer is null");
    const auto found = find_allocation(pointer);
    if (!found) {
      require(FOREBAY_HIP_SINCE(6, 0), "the pointer is in no live HIP allocation");
      attributes->device = hipInvalidDeviceId;  // Its type of 0 is hipMemoryTypeUnregistered.
      return;
    }
    void* const address = const_cast<void*>(pointer);
    // In order, since HIP 6 renamed the first.
    *attributes = {reported_type(*found, true),
                   found->gpu->ordinal,
                   address,
                   host_pointer_of(*found, address),
                   found->memory == Memory::managed ? 1 : 0,
                   found->flags};
  });
}

hipError_t hipPointerGetAttribute(void* data, hipPointer_attribute attribute, hipDeviceptr_t pointer) {
  return guarded([&] {
    const bool may_be_unknown =
        FOREBAY_HIP_SINCE(7, 0) && attribute == HIP_POINTER_ATTRIBUTE_MEMORY_TYPE && pointer != nullptr;
    const Allocation allocation =
        may_be_unknown ? find_allocation(pointer).value_or(Allocation{}) : allocation_at(pointer);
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
    require(pointer != nullptr, "the pointer is null");
    const auto found = find_allocation(pointer);
    for (unsigned i = 0; i < count; ++i) {
      answer(data[i], attributes[i], found.value_or(Allocation{}), found ? pointer : nullptr);
    }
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

}  // extern "C"
