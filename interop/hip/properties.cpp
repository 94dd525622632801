// Device properties and attributes. Any that is not set here is 0, since the device has no clock, cache,
// texture unit or bus.
#include <forebay/managed.hpp>

#include <algorithm>
#include <cstdio>

#include "gpu.hpp"

#if FOREBAY_HIP_SINCE(6, 0)
#include <hip/hip_deprecated.h>
#endif

using namespace forebay;
using namespace forebay::hip;

namespace {

int as_int(bool value) noexcept {
  return value ? 1 : 0;
}

/// Attributes are numbered in two runs. Most releases add to the end of one, and no header tells the count,
/// so this leaves room after HIP 5.2's last ones.
bool is_declared(hipDeviceAttribute_t attribute) noexcept {
  constexpr int room = FOREBAY_HIP_SINCE(5, 3) ? 32 : 0;
  return (attribute >= hipDeviceAttributeCudaCompatibleBegin &&
          attribute <= hipDeviceAttributeMemoryPoolsSupported + room) ||
         (attribute >= hipDeviceAttributeAmdSpecificBegin &&
          attribute <= hipDeviceAttributeFineGrainSupport + room);
}

int attribute_of(const Gpu& gpu, hipDeviceAttribute_t attribute) {
  switch (attribute) {
    case hipDeviceAttributeManagedMemory:
      return as_int(managed::support(gpu.device).available);
    case hipDeviceAttributeConcurrentManagedAccess:
      return as_int(managed::support(gpu.device).concurrent_access);
    case hipDeviceAttributeTotalGlobalMem:
      return static_cast<int>(std::min<std::size_t>(gpu.device.memory_info().total_bytes, INT_MAX));
    case hipDeviceAttributeMaxPitch:
      return largest_pitch;
    case hipDeviceAttributeTextureAlignment:
    case hipDeviceAttributeTexturePitchAlignment:
      return pitch_alignment;
    case hipDeviceAttributePciDeviceId:
      return gpu.ordinal;
    case hipDeviceAttributeAsyncEngineCount:
    case hipDeviceAttributeCanMapHostMemory:
    case hipDeviceAttributeDeviceOverlap:
    case hipDeviceAttributeCanUseHostPointerForRegisteredMem:
    case hipDeviceAttributeCanUseStreamWaitValue:
    case hipDeviceAttributeFineGrainSupport:
    case hipDeviceAttributeMemoryPoolsSupported:
    case hipDeviceAttributeUnifiedAddressing:
#if FOREBAY_HIP_SINCE(5, 3)
    case hipDeviceAttributeVirtualMemoryManagementSupported:
#endif
#if FOREBAY_HIP_SINCE(6, 0)
    case hipDeviceAttributeHostRegisterSupported:
#endif
    // No kernel runs, but programs divide by these before they find that out.
    case hipDeviceAttributeMaxBlockDimX:
    case hipDeviceAttributeMaxBlockDimY:
    case hipDeviceAttributeMaxBlockDimZ:
    case hipDeviceAttributeMaxGridDimX:
    case hipDeviceAttributeMaxGridDimY:
    case hipDeviceAttributeMaxGridDimZ:
    case hipDeviceAttributeMaxThreadsPerBlock:
    case hipDeviceAttributeMaxThreadsPerMultiProcessor:
    case hipDeviceAttributeMultiprocessorCount:
    case hipDeviceAttributePhysicalMultiProcessorCount:
    case hipDeviceAttributeWarpSize:
      return 1;
#if FOREBAY_HIP_SINCE(6, 1)
    case hipDeviceAttributeMemoryPoolSupportedHandleTypes:
      return hipMemHandleTypePosixFileDescriptor;
#endif
    // These are not an int.
    case hipDeviceAttributeHdpMemFlushCntl:
    case hipDeviceAttributeHdpRegFlushCntl:
    case hipDeviceAttributeLuid:
#if !FOREBAY_HIP_SINCE(6, 0)
    case hipDeviceAttributeArch:
    case hipDeviceAttributeGcnArchName:
    case hipDeviceAttributeName:
    case hipDeviceAttributeUuid:
#endif
      fail(hipErrorInvalidValue, "that attribute is not a number; call hipGetDeviceProperties");
    default:
      require(is_declared(attribute), "unknown device attribute");
      return 0;
  }
}

void write_name(const Gpu& gpu, char* to, std::size_t room) {
  std::snprintf(to, room, "Forebay %s: %s", gpu.device.name().c_str(), gpu.device.description().c_str());
}

hipUUID uuid_of(const Gpu& gpu) {
  hipUUID uuid{};
  std::snprintf(uuid.bytes, sizeof uuid.bytes, "%s", gpu.device.name().c_str());
  return uuid;
}

/// HIP 6 has two layouts: its own, and HIP 5's.
template <class Properties>
Properties properties_of(const Gpu& gpu) {
  const auto of = [&](hipDeviceAttribute_t attribute) { return attribute_of(gpu, attribute); };
  Properties all{};
  write_name(gpu, all.name, sizeof all.name);
  std::snprintf(all.gcnArchName, sizeof all.gcnArchName, "forebay");
  all.totalGlobalMem = gpu.device.memory_info().total_bytes;
  all.memPitch = largest_pitch;
  all.textureAlignment = all.texturePitchAlignment = pitch_alignment;
  all.pciDeviceID = of(hipDeviceAttributePciDeviceId);
  all.canMapHostMemory = of(hipDeviceAttributeCanMapHostMemory);
  all.managedMemory = of(hipDeviceAttributeManagedMemory);
  all.concurrentManagedAccess = of(hipDeviceAttributeConcurrentManagedAccess);
  all.warpSize = of(hipDeviceAttributeWarpSize);
  all.multiProcessorCount = of(hipDeviceAttributeMultiprocessorCount);
  all.maxThreadsPerBlock = of(hipDeviceAttributeMaxThreadsPerBlock);
  all.maxThreadsPerMultiProcessor = of(hipDeviceAttributeMaxThreadsPerMultiProcessor);
  std::ranges::fill(all.maxThreadsDim, of(hipDeviceAttributeMaxBlockDimX));
  std::ranges::fill(all.maxGridSize, of(hipDeviceAttributeMaxGridDimX));
  if constexpr (requires { all.uuid; }) {
    all.uuid = uuid_of(gpu);
    all.asyncEngineCount = of(hipDeviceAttributeAsyncEngineCount);
    all.deviceOverlap = of(hipDeviceAttributeDeviceOverlap);
    all.unifiedAddressing = of(hipDeviceAttributeUnifiedAddressing);
    all.canUseHostPointerForRegisteredMem = of(hipDeviceAttributeCanUseHostPointerForRegisteredMem);
    all.memoryPoolsSupported = of(hipDeviceAttributeMemoryPoolsSupported);
    all.memoryPoolSupportedHandleTypes = hipMemHandleTypePosixFileDescriptor;
    all.hostRegisterSupported = 1;
  }
  return all;
}

}  // namespace

extern "C" {

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  return guarded([&] { required(value) = attribute_of(gpu_at(device), attribute); });
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  return guarded([&] { required(properties) = properties_of<hipDeviceProp_t>(gpu_at(device)); });
}

hipError_t hipDeviceGetName(char* name, int room, hipDevice_t device) {
  return guarded([&] {
    require(name != nullptr && room > 0, "there is no room for the name");
    write_name(gpu_at(device), name, room);
  });
}

hipError_t hipDeviceTotalMem(size_t* bytes, hipDevice_t device) {
  return guarded([&] { required(bytes) = gpu_at(device).device.memory_info().total_bytes; });
}

hipError_t hipDeviceComputeCapability(int* major, int* minor, hipDevice_t device) {
  return guarded([&] {
    required(major) = attribute_of(gpu_at(device), hipDeviceAttributeComputeCapabilityMajor);
    required(minor) = attribute_of(gpu_at(device), hipDeviceAttributeComputeCapabilityMinor);
  });
}

hipError_t hipDeviceGetUuid(hipUUID* uuid, hipDevice_t device) {
  return guarded([&] { required(uuid) = uuid_of(gpu_at(device)); });
}

hipError_t hipDeviceGetPCIBusId(char* id, int room, int device) {
  return guarded([&] {
    const Gpu& gpu = gpu_at(device);
    require(id != nullptr && room > 0 && std::snprintf(id, room, "0000:00:%02x.0", gpu.ordinal) < room,
            "there is no room for the id");
  });
}

// The headers give the plain name to their own layout, but the plain symbol keeps the old one.
#if FOREBAY_HIP_SINCE(6, 0)
hipError_t old_device_properties(hipDeviceProp_tR0000* properties,
                                 int device) __asm__("hipGetDeviceProperties");
hipError_t old_device_properties(hipDeviceProp_tR0000* properties, int device) {
  return guarded([&] { required(properties) = properties_of<hipDeviceProp_tR0000>(gpu_at(device)); });
}

hipError_t hipGetDevicePropertiesR0000(hipDeviceProp_tR0000* properties, int device) {
  return old_device_properties(properties, device);
}
#endif

}  // extern "C"
