#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <string>

#include "base/bytes.hpp"

namespace forebay::detail::cuda {

template <class Pointer>
struct Function {
  const char* name;
  Pointer pointer;
};

/// The functions of `libcuda.so.1`, in their variants for the legacy default stream.
class Driver {
 public:
  /// Opens and initialises the driver, permanently. Throws `Error` saying why there is none.
  [[nodiscard]] static const Driver& open();

  /// "cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY (2): out of memory".
  [[nodiscard]] std::string describe(const char* call, CUresult result) const;

 private:
  explicit Driver(PFN_cuGetProcAddress_v12000 get_address) : get_address_{get_address} {}
  [[nodiscard]] void* find(const char* name, int version) const;
  /// Null in an older driver.
  [[nodiscard]] void* find_if_present(const char* name, int version) const;

  PFN_cuGetProcAddress_v12000 get_address_;

 public:
// One number gives both the signature and the version asked for. At any other version the driver may return
// a function of the same name with other parameters.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a member's name
#define FOREBAY_CUDA_FUNCTION(member, name, version)                       \
  Function<PFN_##name##_v##version> member {                               \
    #name, reinterpret_cast<PFN_##name##_v##version>(find(#name, version)) \
  }
  // NOLINTEND(bugprone-macro-parentheses)

  FOREBAY_CUDA_FUNCTION(error_name, cuGetErrorName, 6000);
  FOREBAY_CUDA_FUNCTION(error_string, cuGetErrorString, 6000);
  FOREBAY_CUDA_FUNCTION(init, cuInit, 2000);

  FOREBAY_CUDA_FUNCTION(device_count, cuDeviceGetCount, 2000);
  FOREBAY_CUDA_FUNCTION(device_get, cuDeviceGet, 2000);
  FOREBAY_CUDA_FUNCTION(device_name, cuDeviceGetName, 2000);
  FOREBAY_CUDA_FUNCTION(device_memory, cuDeviceTotalMem, 3020);
  FOREBAY_CUDA_FUNCTION(device_uuid, cuDeviceGetUuid, 11040);
  FOREBAY_CUDA_FUNCTION(device_attribute, cuDeviceGetAttribute, 2000);
  FOREBAY_CUDA_FUNCTION(device_can_access, cuDeviceCanAccessPeer, 4000);

  FOREBAY_CUDA_FUNCTION(context_retain, cuDevicePrimaryCtxRetain, 7000);
  FOREBAY_CUDA_FUNCTION(context_current, cuCtxGetCurrent, 4000);
  FOREBAY_CUDA_FUNCTION(context_push, cuCtxPushCurrent, 4000);
  FOREBAY_CUDA_FUNCTION(context_pop, cuCtxPopCurrent, 4000);
  FOREBAY_CUDA_FUNCTION(context_synchronize, cuCtxSynchronize, 2000);
  FOREBAY_CUDA_FUNCTION(context_enable_peer, cuCtxEnablePeerAccess, 4000);
  FOREBAY_CUDA_FUNCTION(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010);

  FOREBAY_CUDA_FUNCTION(memory_info, cuMemGetInfo, 3020);
  FOREBAY_CUDA_FUNCTION(memory_allocate, cuMemAlloc, 3020);
  FOREBAY_CUDA_FUNCTION(memory_free, cuMemFree, 3020);
  FOREBAY_CUDA_FUNCTION(host_allocate, cuMemHostAlloc, 2020);
  FOREBAY_CUDA_FUNCTION(host_free, cuMemFreeHost, 2000);
  FOREBAY_CUDA_FUNCTION(host_register, cuMemHostRegister, 6050);
  FOREBAY_CUDA_FUNCTION(host_device_pointer, cuMemHostGetDevicePointer, 3020);
  FOREBAY_CUDA_FUNCTION(pointer_attributes, cuPointerGetAttributes, 7000);

  // The forms that take a device's number: those that take a location need CUDA 12.2.
  FOREBAY_CUDA_FUNCTION(managed_allocate, cuMemAllocManaged, 6000);
  FOREBAY_CUDA_FUNCTION(managed_advise, cuMemAdvise, 8000);
  FOREBAY_CUDA_FUNCTION(managed_prefetch, cuMemPrefetchAsync, 8000);

  FOREBAY_CUDA_FUNCTION(page_granularity, cuMemGetAllocationGranularity, 10020);
  FOREBAY_CUDA_FUNCTION(address_reserve, cuMemAddressReserve, 10020);
  FOREBAY_CUDA_FUNCTION(address_free, cuMemAddressFree, 10020);
  FOREBAY_CUDA_FUNCTION(page_create, cuMemCreate, 10020);
  FOREBAY_CUDA_FUNCTION(page_release, cuMemRelease, 10020);
  FOREBAY_CUDA_FUNCTION(page_map, cuMemMap, 10020);
  FOREBAY_CUDA_FUNCTION(page_unmap, cuMemUnmap, 10020);
  FOREBAY_CUDA_FUNCTION(page_export, cuMemExportToShareableHandle, 10020);
  FOREBAY_CUDA_FUNCTION(page_import, cuMemImportFromShareableHandle, 10020);
  FOREBAY_CUDA_FUNCTION(set_access, cuMemSetAccess, 10020);

  FOREBAY_CUDA_FUNCTION(stream_create, cuStreamCreate, 2000);
  FOREBAY_CUDA_FUNCTION(stream_destroy, cuStreamDestroy, 4000);
  FOREBAY_CUDA_FUNCTION(stream_context, cuStreamGetCtx, 9020);
  FOREBAY_CUDA_FUNCTION(stream_id, cuStreamGetId, 12000);
  FOREBAY_CUDA_FUNCTION(stream_capture_info, cuStreamGetCaptureInfo, 11030);
  FOREBAY_CUDA_FUNCTION(stream_query, cuStreamQuery, 2000);
  FOREBAY_CUDA_FUNCTION(stream_synchronize, cuStreamSynchronize, 2000);
  FOREBAY_CUDA_FUNCTION(stream_wait_event, cuStreamWaitEvent, 3020);
  FOREBAY_CUDA_FUNCTION(stream_wait_value, cuStreamWaitValue32, 11070);
  FOREBAY_CUDA_FUNCTION(stream_add_callback, cuStreamAddCallback, 5000);
  FOREBAY_CUDA_FUNCTION(launch_host_function, cuLaunchHostFunc, 10000);
  FOREBAY_CUDA_FUNCTION(copy, cuMemcpyAsync, 4000);
  FOREBAY_CUDA_FUNCTION(fill, cuMemsetD8Async, 3020);

  FOREBAY_CUDA_FUNCTION(event_create, cuEventCreate, 2000);
  FOREBAY_CUDA_FUNCTION(event_destroy, cuEventDestroy, 4000);
  FOREBAY_CUDA_FUNCTION(event_record, cuEventRecord, 2000);
  FOREBAY_CUDA_FUNCTION(event_query, cuEventQuery, 2000);
  FOREBAY_CUDA_FUNCTION(event_synchronize, cuEventSynchronize, 2000);

  FOREBAY_CUDA_FUNCTION(texture_width, cuDeviceGetTexture1DLinearMaxWidth, 11010);
  FOREBAY_CUDA_FUNCTION(texture_create, cuTexObjectCreate, 5000);
  FOREBAY_CUDA_FUNCTION(texture_destroy, cuTexObjectDestroy, 5000);

  FOREBAY_CUDA_FUNCTION(user_object_create, cuUserObjectCreate, 11030);
  FOREBAY_CUDA_FUNCTION(user_object_release, cuUserObjectRelease, 11030);
  FOREBAY_CUDA_FUNCTION(graph_retain_user_object, cuGraphRetainUserObject, 11030);

#undef FOREBAY_CUDA_FUNCTION

  // Only a driver with peers is asked, so no other needs to have it.
  Function<PFN_cuDevicePrimaryCtxGetState_v7000> context_state{
      "cuDevicePrimaryCtxGetState", reinterpret_cast<PFN_cuDevicePrimaryCtxGetState_v7000>(
                                        find_if_present("cuDevicePrimaryCtxGetState", 7000))};

  [[nodiscard]] bool is_12_5_or_later() const noexcept { return context_record_event.pointer != nullptr; }
  // These exist only from CUDA 12.5. They are declared here so that the build does not need those headers.
  using RecordBarrier = CUresult (*)(CUcontext context, CUevent event);
  using StreamContexts = CUresult (*)(CUstream stream, CUcontext* context, void** green_context);
  Function<RecordBarrier> context_record_event{
      "cuCtxRecordEvent", reinterpret_cast<RecordBarrier>(find_if_present("cuCtxRecordEvent", 12050))};
  Function<StreamContexts> stream_contexts{
      "cuStreamGetCtx", reinterpret_cast<StreamContexts>(find_if_present("cuStreamGetCtx", 12050))};
};

/// Whether the driver may no longer be called: the process is exiting, or is a forked child.
[[nodiscard]] bool driver_is_gone() noexcept;
void note_driver_shut_down() noexcept;
/// Throws `Error` if `driver_is_gone`.
void require_driver();

[[nodiscard]] inline CUdeviceptr device_pointer(const void* pointer) noexcept {
  return address_of(pointer);
}

}  // namespace forebay::detail::cuda
