#pragma once

#include <forebay/pool.hpp>
#include <forebay/stream.hpp>

#include <atomic>
#include <cstddef>
#include <optional>

namespace forebay::plugins {

/// A GPU's shared pool, for a library whose hook is only an allocation and a free. It opens the GPU at its
/// first allocation. Every member is thread-safe, and throws as the pool does.
///
/// With a `cudaStream_t`, a call is ordered as `cudaMallocAsync` and `cudaFreeAsync` are. Without one, a
/// block is ready for every stream, and a free takes effect once the whole GPU has caught up with it.
class CudaAllocator {
 public:
  using NativeStream = std::optional<void*>;

  explicit CudaAllocator(int device) noexcept : device_{device} {}
  CudaAllocator(const CudaAllocator&) = delete;
  CudaAllocator& operator=(const CudaAllocator&) = delete;
  ~CudaAllocator();

  /// Null for no bytes.
  [[nodiscard]] void* allocate(std::size_t bytes, NativeStream stream);
  /// Throws only for an address that is no live block.
  void free(void* block, NativeStream stream);
  /// An estimate of the largest block that it could give.
  [[nodiscard]] std::size_t available_bytes() const;

  [[nodiscard]] int device() const noexcept { return device_; }
  [[nodiscard]] bool is_open() const noexcept { return open_.load() != nullptr; }

 private:
  struct Open;

  [[nodiscard]] const Open& open();

  int device_;
  std::atomic<const Open*> open_{};
};

}  // namespace forebay::plugins
