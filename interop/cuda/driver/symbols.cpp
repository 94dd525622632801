#include <cudaTypedefs.h>

#include <span>

#include "driver/streams.hpp"

namespace cuda_stand_in {
namespace {

struct Symbol {
  std::string_view name;
  int version;
  void* function;
};

// The compiler checks each function against the type that cudaTypedefs.h gives for that version.
template <class Pointer>
Symbol symbol(std::string_view name, int version, Pointer function) {
  return {name, version, reinterpret_cast<void*>(function)};
}

#define SYMBOL(name, version) symbol<PFN_##name##_v##version>(#name, version, name)

// Those of one name are in the order of their versions.
std::span<const Symbol> all_symbols() {
  static const std::array symbols{
      SYMBOL(cuCtxEnablePeerAccess, 4000),
      SYMBOL(cuCtxFromGreenCtx, 12040),
      SYMBOL(cuCtxGetCurrent, 4000),
      SYMBOL(cuCtxGetDevice, 2000),
      SYMBOL(cuCtxGetStreamPriorityRange, 5050),
      SYMBOL(cuCtxPopCurrent, 4000),
      SYMBOL(cuCtxPushCurrent, 4000),
      SYMBOL(cuCtxRecordEvent, 12050),
      SYMBOL(cuCtxSetCurrent, 4000),
      SYMBOL(cuCtxSynchronize, 2000),
      SYMBOL(cuDevResourceGenerateDesc, 12040),
      SYMBOL(cuDevSmResourceSplitByCount, 12040),
      SYMBOL(cuDeviceCanAccessPeer, 4000),
      SYMBOL(cuDeviceGet, 2000),
      SYMBOL(cuDeviceGetAttribute, 2000),
      SYMBOL(cuDeviceGetCount, 2000),
      SYMBOL(cuDeviceGetDevResource, 12040),
      SYMBOL(cuDeviceGetName, 2000),
      SYMBOL(cuDeviceGetTexture1DLinearMaxWidth, 11010),
      symbol<PFN_cuDeviceGetUuid_v11040>("cuDeviceGetUuid", 11040, cuDeviceGetUuid_v2),
      SYMBOL(cuDevicePrimaryCtxGetState, 7000),
      SYMBOL(cuDevicePrimaryCtxRelease, 11000),
      SYMBOL(cuDevicePrimaryCtxReset, 11000),
      SYMBOL(cuDevicePrimaryCtxRetain, 7000),
      SYMBOL(cuDeviceTotalMem, 3020),
      SYMBOL(cuDriverGetVersion, 2020),
      SYMBOL(cuEventCreate, 2000),
      SYMBOL(cuEventDestroy, 4000),
      SYMBOL(cuEventQuery, 2000),
      SYMBOL(cuEventRecord, 2000),
      SYMBOL(cuEventSynchronize, 2000),
      SYMBOL(cuFuncGetAttribute, 2020),
      SYMBOL(cuFuncSetAttribute, 9000),
      SYMBOL(cuGetErrorName, 6000),
      SYMBOL(cuGetErrorString, 6000),
      SYMBOL(cuGraphDestroy, 10000),
      SYMBOL(cuGraphRetainUserObject, 11030),
      SYMBOL(cuGreenCtxCreate, 12040),
      SYMBOL(cuGreenCtxDestroy, 12040),
      SYMBOL(cuGreenCtxStreamCreate, 12050),
      SYMBOL(cuInit, 2000),
      SYMBOL(cuLaunchHostFunc, 10000),
      SYMBOL(cuLaunchKernel, 4000),
      SYMBOL(cuMemAddressFree, 10020),
      SYMBOL(cuMemAddressReserve, 10020),
      symbol<PFN_cuMemAdvise_v8000>("cuMemAdvise", 8000, advise_by_ordinal),
      SYMBOL(cuMemAlloc, 3020),
      SYMBOL(cuMemAllocHost, 3020),
      SYMBOL(cuMemAllocManaged, 6000),
      SYMBOL(cuMemCreate, 10020),
      SYMBOL(cuMemExportToShareableHandle, 10020),
      SYMBOL(cuMemFree, 3020),
      SYMBOL(cuMemFreeHost, 2000),
      SYMBOL(cuMemGetAddressRange, 3020),
      SYMBOL(cuMemGetAllocationGranularity, 10020),
      SYMBOL(cuMemGetInfo, 3020),
      SYMBOL(cuMemHostAlloc, 2020),
      SYMBOL(cuMemHostGetDevicePointer, 3020),
      SYMBOL(cuMemHostRegister, 6050),
      SYMBOL(cuMemHostUnregister, 4000),
      SYMBOL(cuMemImportFromShareableHandle, 10020),
      SYMBOL(cuMemMap, 10020),
      symbol<PFN_cuMemPrefetchAsync_v8000>("cuMemPrefetchAsync", 8000, prefetch_by_ordinal),
      SYMBOL(cuMemRelease, 10020),
      SYMBOL(cuMemSetAccess, 10020),
      SYMBOL(cuMemUnmap, 10020),
      SYMBOL(cuMemcpy, 4000),
      SYMBOL(cuMemcpyAsync, 4000),
      SYMBOL(cuMemcpyDtoD, 3020),
      SYMBOL(cuMemcpyDtoDAsync, 3020),
      SYMBOL(cuMemcpyDtoH, 3020),
      SYMBOL(cuMemcpyDtoHAsync, 3020),
      SYMBOL(cuMemcpyHtoD, 3020),
      SYMBOL(cuMemcpyHtoDAsync, 3020),
      SYMBOL(cuMemsetD8, 3020),
      SYMBOL(cuMemsetD8Async, 3020),
      SYMBOL(cuModuleGetFunction, 2000),
      SYMBOL(cuModuleLoadData, 2000),
      SYMBOL(cuModuleUnload, 2000),
      SYMBOL(cuPointerGetAttribute, 4000),
      SYMBOL(cuPointerGetAttributes, 7000),
      SYMBOL(cuStreamAddCallback, 5000),
      SYMBOL(cuStreamBeginCapture, 10010),
      SYMBOL(cuStreamCreate, 2000),
      SYMBOL(cuStreamCreateWithPriority, 5050),
      SYMBOL(cuStreamDestroy, 4000),
      SYMBOL(cuStreamEndCapture, 10000),
      symbol<PFN_cuStreamGetCaptureInfo_v11030>("cuStreamGetCaptureInfo", 11030, get_capture_info),
      SYMBOL(cuStreamGetCtx, 9020),
      symbol<PFN_cuStreamGetCtx_v12050>("cuStreamGetCtx", 12050, cuStreamGetCtx_v2),
      SYMBOL(cuStreamGetFlags, 5050),
      SYMBOL(cuStreamGetId, 12000),
      SYMBOL(cuStreamIsCapturing, 10000),
      SYMBOL(cuStreamQuery, 2000),
      SYMBOL(cuStreamSynchronize, 2000),
      SYMBOL(cuStreamWaitEvent, 3020),
      SYMBOL(cuStreamWaitValue32, 11070),
      SYMBOL(cuTexObjectCreate, 5000),
      SYMBOL(cuTexObjectDestroy, 5000),
      SYMBOL(cuThreadExchangeStreamCaptureMode, 10010),
      SYMBOL(cuUserObjectCreate, 11030),
      SYMBOL(cuUserObjectRelease, 11030),
  };
  return symbols;
}

void* find_symbol(const std::string& name, int version) {
  bool known = false;
  for (const Symbol& each : all_symbols()) {
    if (each.name == name && each.version == version) return each.function;
    known |= each.name == name;
  }
  if (!known) return nullptr;
  violate(Rule::wrong_symbol_version, CUDA_ERROR_INVALID_VALUE,
          "was asked for " + name + " at " + std::to_string(version) + ", which is none of its versions");
}

}  // namespace

void* entry_point(std::string_view name, int version) {
  void* latest = nullptr;
  for (const Symbol& each : all_symbols()) {
    if (each.name == name && each.version <= version) latest = each.function;
  }
  return latest;
}

}  // namespace cuda_stand_in

using namespace cuda_stand_in;

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* /*status*/) {
  return enter("cuGetProcAddress", Needs::nothing, [&] {
    // Bindings ask for every function that there is, and some refuse to start without it. Forebay names a
    // default stream, and is held to more.
    if (flags == CU_GET_PROC_ADDRESS_DEFAULT) {
      *function = entry_point(name, version);
      if (*function == nullptr) *function = reinterpret_cast<void*>(cuda_stand_in_unsupported);
      return;
    }
    require(flags == CU_GET_PROC_ADDRESS_LEGACY_STREAM, "the legacy default stream");
    if (version > settings().driver_version) refuse(CUDA_ERROR_INVALID_VALUE);
    *function = name == settings().missing_symbol ? nullptr : find_symbol(name, version);
  });
}
