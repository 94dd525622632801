// Calls that are another form of one elsewhere. Numba and cuda.core make them.
#include "driver/streams.hpp"

using namespace cuda_stand_in;

namespace {

CUresult then_finish(CUresult queued) {
  return queued != CUDA_SUCCESS ? queued : cuStreamSynchronize(nullptr);
}

}  // namespace

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return bytes != 0 ? cuMemcpyAsync(to, from, bytes, stream) : CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  return cuMemcpyDtoDAsync(to, reinterpret_cast<CUdeviceptr>(from), bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return cuMemcpyDtoDAsync(reinterpret_cast<CUdeviceptr>(to), from, bytes, stream);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, std::size_t bytes) {
  return then_finish(cuMemcpyDtoDAsync(to, from, bytes, nullptr));
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, std::size_t bytes) {
  return cuMemcpyDtoDAsync(to, from, bytes, nullptr);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t bytes) {
  return then_finish(cuMemcpyHtoDAsync(to, from, bytes, nullptr));
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t bytes) {
  return then_finish(cuMemcpyDtoHAsync(to, from, bytes, nullptr));
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, std::size_t bytes) {
  bool on_host = false;
  locked([&] { on_host = place_of(to) == Place::pinned; });
  const CUresult queued = cuMemsetD8Async(to, value, bytes, nullptr);
  return on_host ? then_finish(queued) : queued;
}

CUresult cuMemAllocHost(void** start, std::size_t bytes) {
  return cuMemHostAlloc(start, bytes, 0);
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int /*priority*/) {
  return cuStreamCreate(stream, flags);
}

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  return enter("cuStreamGetFlags", Needs::context, [&] {
    *flags =
        stream_of(stream)->kind == Stream::Kind::non_blocking ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT;
  });
}
