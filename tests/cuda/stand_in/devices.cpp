#include <algorithm>
#include <cstdio>

#include "driver.hpp"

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

CUresult cuGetErrorName(CUresult result, const char** name) {
  return look_up("cuGetErrorName", result, &ErrorText::name, name);
}

CUresult cuGetErrorString(CUresult result, const char** text) {
  return look_up("cuGetErrorString", result, &ErrorText::text, text);
}

CUresult cuDeviceGetCount(int* count) {
  return enter("cuDeviceGetCount", Needs::init, [&] { *count = device_count; });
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

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice /*device*/) {
  return enter("cuDeviceTotalMem", Needs::init, [&] { *bytes = settings().memory_bytes; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  return enter("cuDeviceGetAttribute", Needs::init, [&] {
    if (attribute == CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT) {
      *value = texture_alignment;
      return;
    }
    *value =
        (attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED && settings().virtual_memory) ||
        (attribute == CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY && settings().managed_memory) ||
        (attribute == CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS && settings().concurrent_managed_access);
  });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return enter("cuDeviceCanAccessPeer", Needs::init,
               [&] { *can = settings().peer_access && device != peer; });
}
