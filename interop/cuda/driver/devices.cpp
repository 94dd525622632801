#include <algorithm>
#include <cstdio>

#include "driver/driver.hpp"

using namespace cuda_stand_in;

namespace {

struct ErrorText {
  CUresult result;
  const char* name;
  const char* text;
};

#define ERROR_TEXT(result, text) \
  ErrorText {                    \
    result, #result, text        \
  }
constexpr std::array error_texts{
    ERROR_TEXT(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    ERROR_TEXT(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    ERROR_TEXT(CUDA_ERROR_NOT_INITIALIZED, "initialization error"),
    ERROR_TEXT(CUDA_ERROR_STUB_LIBRARY, "the driver is a stub library"),
    ERROR_TEXT(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR_TEXT(CUDA_ERROR_DEINITIALIZED, "driver shutting down"),
    ERROR_TEXT(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    ERROR_TEXT(CUDA_ERROR_NOT_READY, "device not ready"),
    ERROR_TEXT(CUDA_ERROR_NOT_SUPPORTED, "operation not supported"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
               "operation failed due to a previous error during capture"),
    ERROR_TEXT(CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    ERROR_TEXT(CUDA_ERROR_TOO_MANY_PEERS, "peer mapping resources exhausted"),
    ERROR_TEXT(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, "the display driver does not match"),
    ERROR_TEXT(CUDA_ERROR_UNKNOWN, "unknown error"),
};

CUresult look_up(const char* call, CUresult result, const char* ErrorText::* field, const char** answer) {
  return enter(call, Needs::nothing, [&] {
    const auto* found = std::find_if(error_texts.begin(), error_texts.end(),
                                     [&](const ErrorText& each) { return each.result == result; });
    *answer = nullptr;
    if (found == error_texts.end()) refuse(CUDA_ERROR_INVALID_VALUE);
    *answer = found->*field;
  });
}

}  // namespace

// Libraries choose their kernels, and so their workspaces, by these. But for the capability, they are an
// H100's.
int cuda_stand_in::attribute_of_card(CUdevice_attribute attribute) {
#define ATTRIBUTE(name, value) {CU_DEVICE_ATTRIBUTE_##name, value}
  const std::initializer_list<std::pair<CUdevice_attribute, int>> attributes{
      ATTRIBUTE(CAN_MAP_HOST_MEMORY, 1),
      ATTRIBUTE(CLOCK_RATE, 1'980'000),
      ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR, settings().capability / 10),
      ATTRIBUTE(COMPUTE_CAPABILITY_MINOR, settings().capability % 10),
      ATTRIBUTE(CONCURRENT_KERNELS, 1),
      ATTRIBUTE(CONCURRENT_MANAGED_ACCESS, settings().concurrent_managed_access),
      ATTRIBUTE(COOPERATIVE_LAUNCH, 1),
      ATTRIBUTE(GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, settings().rdma != Rdma::absent),
      ATTRIBUTE(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, settings().exports != Exports::absent),
      ATTRIBUTE(HOST_NUMA_ID, -1),
      ATTRIBUTE(L2_CACHE_SIZE, 50 << 20),
      ATTRIBUTE(MANAGED_MEMORY, settings().managed_memory),
      ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR, 32),
      ATTRIBUTE(MAX_BLOCK_DIM_X, 1024),
      ATTRIBUTE(MAX_BLOCK_DIM_Y, 1024),
      ATTRIBUTE(MAX_BLOCK_DIM_Z, 64),
      ATTRIBUTE(MAX_GRID_DIM_X, 0x7fff'ffff),
      ATTRIBUTE(MAX_GRID_DIM_Y, 65'535),
      ATTRIBUTE(MAX_GRID_DIM_Z, 65'535),
      ATTRIBUTE(MAX_REGISTERS_PER_BLOCK, 65'536),
      ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR, 65'536),
      ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10),
      ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 227 << 10),
      ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 228 << 10),
      ATTRIBUTE(MAX_THREADS_PER_BLOCK, 1024),
      ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR, 2048),
      ATTRIBUTE(MULTIPROCESSOR_COUNT, 132),
      ATTRIBUTE(TEXTURE_ALIGNMENT, texture_alignment),
      ATTRIBUTE(UNIFIED_ADDRESSING, 1),
      ATTRIBUTE(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, settings().virtual_memory),
      ATTRIBUTE(WARP_SIZE, 32),
  };
#undef ATTRIBUTE
  for (const auto& [name, value] : attributes) {
    if (name == attribute) return value;
  }
  return 0;
}

CUresult cuGetErrorName(CUresult result, const char** name) {
  return look_up("cuGetErrorName", result, &ErrorText::name, name);
}

CUresult cuGetErrorString(CUresult result, const char** text) {
  return look_up("cuGetErrorString", result, &ErrorText::text, text);
}

CUresult cuDeviceGetCount(int* count) {
  return enter("cuDeviceGetCount", Needs::init, [&] { *count = settings().devices; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return enter("cuDeviceGet", Needs::init, [&] {
    static_cast<void>(device_at(ordinal));
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return enter("cuDeviceGetName", Needs::init,
               [&] { std::snprintf(name, static_cast<std::size_t>(length), "CUDA stand-in %d", device); });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return enter("cuDeviceGetUuid", Needs::init, [&] {
    *uuid = {};
    std::snprintf(uuid->bytes, sizeof uuid->bytes, "stand-in %c", '0' + device);
  });
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice /*device*/) {
  return enter("cuDeviceTotalMem", Needs::init, [&] { *bytes = settings().memory_bytes; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  return enter("cuDeviceGetAttribute", Needs::init, [&] { *value = attribute_of_card(attribute); });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return enter("cuDeviceCanAccessPeer", Needs::init,
               [&] { *can = settings().peer_access && device != peer; });
}
