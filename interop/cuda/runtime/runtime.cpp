// The runtime's own state: each thread's device and last error.
#include "runtime/runtime.hpp"

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <utility>

namespace cuda_stand_in {
namespace {

thread_local CUresult last_error;

CUresult make_current(int device) {
  CUcontext context = nullptr;
  const CUresult result = primary_context(device, &context);
  return result != CUDA_SUCCESS ? result : cuCtxSetCurrent(context);
}

const char* error_text(CUresult (*look_up)(CUresult, const char**), CUresult error) {
  const char* text = nullptr;
  in_runtime_call = true;
  look_up(error, &text);
  in_runtime_call = false;
  return text != nullptr ? text : "an error of the CUDA stand-in";
}

}  // namespace

CUresult in_runtime(const std::function<CUresult()>& body) {
  static std::atomic<bool> started;
  const bool nested = std::exchange(in_runtime_call, true);
  CUresult result = started ? CUDA_SUCCESS : cuInit(0);
  if (result == CUDA_SUCCESS) {
    started = true;
    result = body();
  }
  in_runtime_call = nested;
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) last_error = result;
  return result;
}

CUresult in_context(const std::function<CUresult()>& body) {
  return in_runtime([&] {
    const CUresult result = current_device_if_any() < 0 ? make_current(0) : CUDA_SUCCESS;
    return result != CUDA_SUCCESS ? result : body();
  });
}

CUresult in_context_of(CUstream stream, const std::function<CUresult()>& body) {
  return in_context([&] {
    if (settings().devices == 1) return body();
    CUcontext context = nullptr;
    CUresult result = cuStreamGetCtx(stream, &context);
    if (result == CUDA_SUCCESS) result = cuCtxPushCurrent(context);
    if (result != CUDA_SUCCESS) return result;
    result = body();
    cuCtxPopCurrent(nullptr);
    return result;
  });
}

CUresult primary_context(int device, CUcontext* context) {
  static std::array<std::atomic<CUcontext>, max_devices> retained;
  if (device < 0 || device >= settings().devices) return CUDA_ERROR_INVALID_DEVICE;
  *context = retained.at(device);
  if (*context != nullptr) return CUDA_SUCCESS;
  const CUresult result = cuDevicePrimaryCtxRetain(context, device);
  retained.at(device) = *context;
  return result;
}

}  // namespace cuda_stand_in

using namespace cuda_stand_in;

extern "C" {

CUresult cuda_stand_in_unsupported() {
  return CUDA_ERROR_NOT_SUPPORTED;
}

/// Where the stub of a function that the stand-in lacks jumps to. It reports each function once.
CUresult cuda_stand_in_missing(const char* name) {
  static constinit std::array<std::atomic<const char*>, 256> reported;
  for (std::atomic<const char*>& each : reported) {
    const char* found = nullptr;
    if (each.compare_exchange_strong(found, name)) break;
    if (found == name) return CUDA_ERROR_NOT_SUPPORTED;
  }
  std::fprintf(stderr, "CUDA stand-in: %s is not supported\n", name);
  if (const char* const path = std::getenv("CUDA_STAND_IN_MISSES")) {
    std::ofstream{path, std::ios::app} << name << '\n';
  }
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cudaGetLastError() {
  return std::exchange(last_error, CUDA_SUCCESS);
}

CUresult cudaPeekAtLastError() {
  return last_error;
}

const char* cudaGetErrorName(CUresult error) {
  return error_text(cuGetErrorName, error);
}

const char* cudaGetErrorString(CUresult error) {
  return error_text(cuGetErrorString, error);
}

// Allocators ask at each call, so it must cost no more than the real one.
CUresult cudaGetDevice(int* device) {
  *device = std::max(current_device_if_any(), 0);
  return CUDA_SUCCESS;
}

CUresult cudaSetDevice(int device) {
  return in_runtime([&] { return make_current(device); });
}

CUresult cudaDriverGetVersion(int* version) {
  *version = settings().driver_version;
  return CUDA_SUCCESS;
}

CUresult cudaRuntimeGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

// Libraries ask for all that they might call, and some refuse to start without it.
CUresult cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                          unsigned long long /*flags*/, int* status) {
  *function = entry_point(name, static_cast<int>(version));
  if (*function == nullptr) *function = reinterpret_cast<void*>(cuda_stand_in_unsupported);
  if (status != nullptr) *status = CU_GET_PROC_ADDRESS_SUCCESS;
  return in_runtime([] { return CUDA_SUCCESS; });
}

}  // extern "C"
