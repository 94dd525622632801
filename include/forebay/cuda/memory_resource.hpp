#pragma once

// CCCL 3.0 and older hide `cuda::mr` without this. Define it yourself if you include their header first.
#ifndef LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE
#define LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE
#endif

#include <forebay/allocator.hpp>
#include <forebay/cuda/stream.hpp>

#include <cstddef>
#include <cuda/memory_resource>
#include <cuda/version>
#if CCCL_VERSION >= 3002000
#include <cuda/stream>
#else
#include <cuda/stream_ref>
#endif

namespace forebay {
inline namespace FOREBAY_CUDA_STREAM_MODE {

/// A `cuda::mr` resource on a pool, which it keeps alive, with the methods of both CCCL 3.0 and later
/// releases. It is cheap to copy, and thread-safe. Running out of memory throws a `std::bad_alloc`.
template <MemoryKind Memory>
class CudaResource {
 public:
  /// Throws `Error` unless the pool is of a CUDA device and of this kind of memory.
  explicit CudaResource(const Pool& pool) : pool_{checked(pool)}, idle_stream_{pool.device()} {}

  /// For work queued on `stream` from now on.
  [[nodiscard]] void* allocate(::cuda::stream_ref stream, std::size_t bytes,
                               std::size_t alignment = 1) const {
    return detail::allocate_or_bad_alloc(pool_, bytes, alignment,
                                         borrow_cuda_stream(pool_.device(), stream.get()));
  }
  /// After the work queued on `stream` so far.
  void deallocate(::cuda::stream_ref stream, void* pointer, std::size_t /*bytes*/,
                  std::size_t /*alignment*/ = 1) const noexcept {
    detail::free_on_cuda_stream(pool_, pointer, stream.get());
  }

  /// For any stream, at once.
  [[nodiscard]] void* allocate_sync(std::size_t bytes, std::size_t alignment = 1) const {
    return detail::allocate_for_any_stream(pool_, bytes, alignment, idle_stream_);
  }
  /// All work that uses the block must have finished: unlike `cudaFree`, this does not wait for the device.
  void deallocate_sync(void* pointer, std::size_t /*bytes*/, std::size_t /*alignment*/ = 1) const noexcept {
    detail::free_or_warn(pool_, pointer, idle_stream_);
  }

  // The same four, as CCCL 3.0 names them.

  [[nodiscard]] void* allocate_async(std::size_t bytes, std::size_t alignment,
                                     ::cuda::stream_ref stream) const {
    return allocate(stream, bytes, alignment);
  }
  void deallocate_async(void* pointer, std::size_t bytes, std::size_t alignment,
                        ::cuda::stream_ref stream) const noexcept {
    deallocate(stream, pointer, bytes, alignment);
  }
  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment = 1) const {
    return allocate_sync(bytes, alignment);
  }
  void deallocate(void* pointer, std::size_t bytes, std::size_t alignment = 1) const noexcept {
    deallocate_sync(pointer, bytes, alignment);
  }

  [[nodiscard]] const Pool& pool() const noexcept { return pool_; }

  friend bool operator==(const CudaResource& a, const CudaResource& b) noexcept { return a.pool_ == b.pool_; }

  friend constexpr void get_property(const CudaResource& /*resource*/,
                                     ::cuda::mr::device_accessible /*property*/) noexcept {}

 private:
  static const Pool& checked(const Pool& pool) {
    detail::require_cuda(pool, Memory);
    return pool;
  }

  Pool pool_;
  Stream idle_stream_;
};

using CudaDeviceResource = CudaResource<MemoryKind::device>;
using CudaPinnedResource = CudaResource<MemoryKind::pinned>;

constexpr void get_property(const CudaPinnedResource& /*resource*/,
                            ::cuda::mr::host_accessible /*property*/) noexcept {}

#if CCCL_VERSION >= 3001000
static_assert(::cuda::mr::resource_with<CudaDeviceResource, ::cuda::mr::device_accessible>);
static_assert(::cuda::mr::resource_with<CudaPinnedResource, ::cuda::mr::device_accessible,
                                        ::cuda::mr::host_accessible>);
#else
static_assert(::cuda::mr::async_resource_with<CudaDeviceResource, ::cuda::mr::device_accessible>);
static_assert(::cuda::mr::async_resource_with<CudaPinnedResource, ::cuda::mr::device_accessible,
                                              ::cuda::mr::host_accessible>);
#endif

}  // namespace FOREBAY_CUDA_STREAM_MODE
}  // namespace forebay
