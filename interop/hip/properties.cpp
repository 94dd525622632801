// What a device says of itself. Whatever is not named here is 0: it has no clock, cache, texture or bus.
#include <forebay/managed.hpp>

#include <algorithm>
#include <cstdio>

#include "gpu.hpp"

using namespace forebay;
using namespace forebay::hip;

namespace {

int as_int(bool value) noexcept {
  return value ? 1 : 0;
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
    case hipDeviceAttributeCanUseHostPointerForRegisteredMem:
    case hipDeviceAttributeCanUseStreamWaitValue:
    case hipDeviceAttributeFineGrainSupport:
    case hipDeviceAttributeMemoryPoolsSupported:
    case hipDeviceAttributeUnifiedAddressing:
#if HIP_VERSION >= 50300000
    case hipDeviceAttributeVirtualMemoryManagementSupported:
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
    // These are not an int.
    case hipDeviceAttributeArch:
    case hipDeviceAttributeGcnArchName:
    case hipDeviceAttributeHdpMemFlushCntl:
    case hipDeviceAttributeHdpRegFlushCntl:
    case hipDeviceAttributeLuid:
    case hipDeviceAttributeName:
    case hipDeviceAttributeUuid:
      fail(hipErrorInvalidValue, "that attribute is not a number; call hipGetDeviceProperties");
    default:
      require((attribute >= hipDeviceAttributeCudaCompatibleBegin &&
               attribute <= hipDeviceAttributeMemoryPoolsSupported) ||
                  (attribute >= hipDeviceAttributeAmdSpecificBegin &&
                   attribute <= hipDeviceAttributeFineGrainSupport),
              "unknown device attribute");
      return 0;
  }
}

void write_name(const Gpu& gpu, char* to, std::size_t room) {
  std::snprintf(to, room, "Forebay %s: %s", gpu.device.name().c_str(), gpu.device.description().c_str());
}

hipDeviceProp_t properties_of(const Gpu& gpu) {
  const auto of = [&](hipDeviceAttribute_t attribute) { return attribute_of(gpu, attribute); };
  hipDeviceProp_t all{};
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
  return all;
}

}  // namespace

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  return guarded([&] { required(value) = attribute_of(gpu_at(device), attribute); });
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  return guarded([&] { required(properties) = properties_of(gpu_at(device)); });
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
  return guarded([&] {
    const Gpu& gpu = gpu_at(device);
    required(uuid) = {};
    std::snprintf(uuid->bytes, sizeof uuid->bytes, "%s", gpu.device.name().c_str());
  });
}

hipError_t hipDeviceGetPCIBusId(char* id, int room, int device) {
  return guarded([&] {
    const Gpu& gpu = gpu_at(device);
    require(id != nullptr && room > 0 && std::snprintf(id, room, "0000:00:%02x.0", gpu.ordinal) < room,
            "there is no room for the id");
  });
}
