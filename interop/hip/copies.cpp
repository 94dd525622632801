// Every variant of memcpy. Those that end in _spt are for programs built with per-thread default streams.
#include <type_traits>

#include "transfer.hpp"

using namespace forebay::hip;

namespace {

// HIP 7 made it const.
using HostSource =
    std::conditional_t<std::is_invocable_v<decltype(hipMemcpyHtoD), void*, const void*, std::size_t>,
                       const void*, void*>;

void copy_line(void* to, const void* from, std::size_t bytes, hipMemcpyKind kind, hipStream_t stream,
               Call call) {
  copy_box({to}, {from}, {bytes, 1, 1}, kind, *queue_of(stream), call);
}

void check_pitches(const Box& to, const Box& from, std::size_t width, hipError_t too_narrow) {
  require(to.pitch >= width && from.pitch >= width, "a row is wider than the pitch", too_narrow);
  require(to.pitch < largest_pitch && from.pitch < largest_pitch, "a pitch is more than the device allows");
}

void copy_plane(const Box& to, const Box& from, std::size_t width, std::size_t height, hipMemcpyKind kind,
                hipStream_t stream, Call call) {
  check_pitches(to, from, width, hipErrorInvalidPitchValue);
  copy_box(to, from, {width, height, 1}, kind, *queue_of(stream), call);
}

void refuse_arrays(bool any) {
  require(!any, "this runtime makes no arrays, so that cannot be one");
}

void copy_volume(const hipMemcpy3DParms* parameters, hipStream_t stream, Call call) {
  const hipMemcpy3DParms& asked = required(parameters);
  refuse_arrays(asked.srcArray != nullptr || asked.dstArray != nullptr);
  const Box to{asked.dstPtr.ptr, asked.dstPtr.pitch, asked.dstPtr.ysize, asked.dstPos};
  const Box from{asked.srcPtr.ptr, asked.srcPtr.pitch, asked.srcPtr.ysize, asked.srcPos};
  check_pitches(to, from, asked.extent.width, hipErrorInvalidPitchValue);
  copy_box(to, from, asked.extent, asked.kind, *queue_of(stream), call);
}

const void* pointer_for(hipMemoryType type, const void* host, const void* device) {
  refuse_arrays(type == hipMemoryTypeArray);
  require(type == hipMemoryTypeHost || type == hipMemoryTypeDevice || type == hipMemoryTypeUnified,
          "unknown memory type");
  return type == hipMemoryTypeHost ? host : device;
}

hipMemcpyKind kind_for(hipMemoryType to, hipMemoryType from) noexcept {
  if (to == hipMemoryTypeDevice) return from == to ? hipMemcpyDeviceToDevice : hipMemcpyHostToDevice;
  return from == hipMemoryTypeDevice ? hipMemcpyDeviceToHost : hipMemcpyDefault;
}

/// Takes the driver API's descriptions, `hip_Memcpy2D` and `HIP_MEMCPY3D`.
template <class Description>
void copy_described(const Description* description, hipStream_t stream, Call call) {
  const Description& asked = required(description);
  Box to{pointer_for(asked.dstMemoryType, asked.dstHost, asked.dstDevice),
         asked.dstPitch,
         0,
         {asked.dstXInBytes, asked.dstY, 0}};
  Box from{pointer_for(asked.srcMemoryType, asked.srcHost, asked.srcDevice),
           asked.srcPitch,
           0,
           {asked.srcXInBytes, asked.srcY, 0}};
  hipExtent extent{asked.WidthInBytes, asked.Height, 1};
  if constexpr (requires { asked.Depth; }) {
    extent.depth = asked.Depth;
    to.corner.z = asked.dstZ;
    from.corner.z = asked.srcZ;
    to.rows = asked.dstHeight != 0 ? asked.dstHeight : asked.Height;
    from.rows = asked.srcHeight != 0 ? asked.srcHeight : asked.Height;
  }
  for (Box* box : {&to, &from}) {
    if (box->pitch == 0) box->pitch = extent.width;
  }
  check_pitches(to, from, extent.width, hipErrorInvalidValue);
  copy_box(to, from, extent, kind_for(asked.dstMemoryType, asked.srcMemoryType), *queue_of(stream), call);
}

void copy_peer(void* to, int to_device, const void* from, int from_device, std::size_t bytes,
               hipStream_t stream, Call call) {
  for (const int ordinal : {to_device, from_device}) static_cast<void>(gpu_at(ordinal));
  copy_line(to, from, bytes, hipMemcpyDeviceToDevice, stream, call);
}

#if FOREBAY_HIP_SINCE(7, 1)
void copy_peer_volume(const hipMemcpy3DPeerParms& asked, hipStream_t stream, Call call) {
  for (const int ordinal : {asked.dstDevice, asked.srcDevice}) static_cast<void>(gpu_at(ordinal));
  const hipMemcpy3DParms plain{asked.srcArray, asked.srcPos, asked.srcPtr, asked.dstArray,
                               asked.dstPos,   asked.dstPtr, asked.extent, hipMemcpyDeviceToDevice};
  copy_volume(&plain, stream, call);
}
#endif

}  // namespace

extern "C" {

hipError_t hipMemcpyWithStream(void* to, const void* from, size_t bytes, hipMemcpyKind kind,
                               hipStream_t stream) {
  return guarded([&] { copy_line(to, from, bytes, kind, stream, Call::complete); });
}

hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
  return guarded([&] { copy_line(to, from, bytes, kind, nullptr, Call::blocking); });
}

hipError_t hipMemcpy_spt(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
  return hipMemcpyWithStream(to, from, bytes, kind, hipStreamPerThread);
}

hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
  return guarded([&] { copy_line(to, from, bytes, kind, stream, Call::async); });
}

hipError_t hipMemcpyAsync_spt(void* to, const void* from, size_t bytes, hipMemcpyKind kind,
                              hipStream_t stream) {
  return hipMemcpyAsync(to, from, bytes, kind, or_per_thread(stream));
}

hipError_t hipMemcpyHtoD(hipDeviceptr_t to, HostSource from, size_t bytes) {
  return hipMemcpy(to, from, bytes, hipMemcpyHostToDevice);
}

hipError_t hipMemcpyDtoH(void* to, hipDeviceptr_t from, size_t bytes) {
  return hipMemcpy(to, from, bytes, hipMemcpyDeviceToHost);
}

hipError_t hipMemcpyDtoD(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes) {
  return hipMemcpy(to, from, bytes, hipMemcpyDeviceToDevice);
}

hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, HostSource from, size_t bytes, hipStream_t stream) {
  return hipMemcpyAsync(to, from, bytes, hipMemcpyHostToDevice, stream);
}

hipError_t hipMemcpyDtoHAsync(void* to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) {
  return hipMemcpyAsync(to, from, bytes, hipMemcpyDeviceToHost, stream);
}

hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) {
  return hipMemcpyAsync(to, from, bytes, hipMemcpyDeviceToDevice, stream);
}

hipError_t hipMemcpyPeer(void* to, int to_device, const void* from, int from_device, size_t bytes) {
  return guarded([&] { copy_peer(to, to_device, from, from_device, bytes, nullptr, Call::blocking); });
}

hipError_t hipMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, size_t bytes,
                              hipStream_t stream) {
  return guarded([&] { copy_peer(to, to_device, from, from_device, bytes, stream, Call::async); });
}

hipError_t hipMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                       size_t height, hipMemcpyKind kind) {
  return guarded(
      [&] { copy_plane({to, to_pitch}, {from, from_pitch}, width, height, kind, nullptr, Call::blocking); });
}

hipError_t hipMemcpy2D_spt(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                           size_t height, hipMemcpyKind kind) {
  return guarded([&] {
    copy_plane({to, to_pitch}, {from, from_pitch}, width, height, kind, hipStreamPerThread, Call::blocking);
  });
}

hipError_t hipMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                            size_t height, hipMemcpyKind kind, hipStream_t stream) {
  return guarded(
      [&] { copy_plane({to, to_pitch}, {from, from_pitch}, width, height, kind, stream, Call::async); });
}

hipError_t hipMemcpy2DAsync_spt(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                                size_t height, hipMemcpyKind kind, hipStream_t stream) {
  return hipMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, kind, or_per_thread(stream));
}

hipError_t hipMemcpyParam2D(const hip_Memcpy2D* description) {
  return guarded([&] { copy_described(description, nullptr, Call::blocking); });
}

hipError_t hipDrvMemcpy2DUnaligned(const hip_Memcpy2D* description) {
  return hipMemcpyParam2D(description);
}

hipError_t hipMemcpyParam2DAsync(const hip_Memcpy2D* description, hipStream_t stream) {
  return guarded([&] { copy_described(description, stream, Call::async); });
}

hipError_t hipMemcpy3D(const hipMemcpy3DParms* parameters) {
  return guarded([&] { copy_volume(parameters, nullptr, Call::blocking); });
}

hipError_t hipMemcpy3D_spt(const hipMemcpy3DParms* parameters) {
  return guarded([&] { copy_volume(parameters, hipStreamPerThread, Call::blocking); });
}

hipError_t hipMemcpy3DAsync(const hipMemcpy3DParms* parameters, hipStream_t stream) {
  return guarded([&] { copy_volume(parameters, stream, Call::async); });
}

hipError_t hipMemcpy3DAsync_spt(const hipMemcpy3DParms* parameters, hipStream_t stream) {
  return hipMemcpy3DAsync(parameters, or_per_thread(stream));
}

#if FOREBAY_HIP_SINCE(7, 1)
hipError_t hipMemcpy3DPeer(hipMemcpy3DPeerParms* parameters) {
  return guarded([&] { copy_peer_volume(required(parameters), nullptr, Call::blocking); });
}

hipError_t hipMemcpy3DPeerAsync(hipMemcpy3DPeerParms* parameters, hipStream_t stream) {
  return guarded([&] { copy_peer_volume(required(parameters), stream, Call::async); });
}
#endif

hipError_t hipDrvMemcpy3D(const HIP_MEMCPY3D* description) {
  return guarded([&] { copy_described(description, nullptr, Call::blocking); });
}

hipError_t hipDrvMemcpy3DAsync(const HIP_MEMCPY3D* description, hipStream_t stream) {
  return guarded([&] { copy_described(description, stream, Call::async); });
}

}  // extern "C"
