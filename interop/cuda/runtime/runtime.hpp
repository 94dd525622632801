#pragma once

#include <functional>

#include "driver/streams.hpp"

// The CUDA runtime, as calls of the stand-in driver. One build serves programs of CUDA 12 and 13, whose
// headers disagree, so it declares its functions with the driver's types. Handles, flags and the error codes
// that it returns are the same in both interfaces.
namespace cuda_stand_in {

/// Runs one call of the runtime, which starts the driver, and keeps its error for `cudaGetLastError`.
CUresult in_runtime(const std::function<CUresult()>& body);
/// The same, in the thread's context, or else in the primary context of device 0.
CUresult in_context(const std::function<CUresult()>& body);
/// The same, in the stream's context: unlike the driver, the runtime takes streams of any device.
CUresult in_context_of(CUstream stream, const std::function<CUresult()>& body);

/// Inside one of those. The context is retained once, permanently.
CUresult primary_context(int device, CUcontext* context);

inline CUdeviceptr as_address(const void* pointer) noexcept {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace cuda_stand_in
