#pragma once

#include <forebay/allocator.hpp>

#include <cstdio>
#include <string>

struct CUstream_st;  // NOLINT(readability-identifier-naming): what `cudaStream_t` and `CUstream` point to

// A null stream means what it does to CUDA in the including file, where `--default-stream per-thread` defines
// this macro. Whatever depends on that has other symbols in each mode, so a program may mix both.
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define FOREBAY_CUDA_STREAM_MODE per_thread_default_stream
#else
#define FOREBAY_CUDA_STREAM_MODE legacy_default_stream
#endif

// Everything here is thread-safe, and throws `Error` for a device that is not `cuda:N`.
namespace forebay {
namespace detail {

inline void require_cuda(const Device& device) {
  if (device.name().starts_with("cuda:")) return;
  throw Error{ErrorCode::invalid_argument, "a CUDA adapter was given " + device.name() + "; use cuda:N"};
}

inline void require_cuda(const Pool& pool, MemoryKind memory) {
  require_cuda(pool.device());
  if (pool.memory() == memory) return;
  throw Error{ErrorCode::invalid_argument, std::string{"this CUDA adapter needs a pool made with memory="} +
                                               (memory == MemoryKind::pinned ? "pinned" : "device")};
}

/// A block whose earlier users have all finished, at the cost of synchronising `stream`.
inline void* allocate_for_any_stream(const Pool& pool, std::size_t bytes, std::size_t alignment,
                                     const Stream& stream) {
  void* const block = allocate_or_bad_alloc(pool, bytes, alignment, stream);
  try {
    stream.synchronize();
  } catch (...) {
    free_or_warn(pool, block, stream);
    throw;
  }
  return block;
}

inline Stream adopt_cuda_stream(const Device& device, CUstream_st* stream, bool null_is_per_thread,
                                Stream (*adopt)(const Device&, void*)) {
  require_cuda(device);
  void* const legacy = reinterpret_cast<void*>(1);
  void* const per_thread = reinterpret_cast<void*>(2);
  void* const meant_by_null = null_is_per_thread ? per_thread : legacy;
  void* const handle = stream != nullptr ? stream : meant_by_null;
  return handle == legacy ? device.default_stream() : adopt(device, handle);
}

}  // namespace detail

/// The `cudaStream_t` for the caller's kernels, valid while `stream` is. It is never null, and so means the
/// same in both default-stream modes.
[[nodiscard]] inline CUstream_st* cuda_stream(const Stream& stream) {
  detail::require_cuda(stream.device());
  return static_cast<CUstream_st*>(stream.native_handle());
}

inline namespace FOREBAY_CUDA_STREAM_MODE {

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
inline constexpr bool cuda_default_stream_is_per_thread = true;
#else
inline constexpr bool cuda_default_stream_is_per_thread = false;
#endif

/// `Stream::wrap` for a `cudaStream_t`, which must outlive the result. The legacy stream is the device's
/// default stream. A per-thread stream is always borrowed.
[[nodiscard]] inline Stream wrap_cuda_stream(const Device& device, CUstream_st* stream) {
  return detail::adopt_cuda_stream(device, stream, cuda_default_stream_is_per_thread, Stream::wrap);
}

/// `Stream::borrow` for a `cudaStream_t`. Use the result for the calls at hand, on this thread.
[[nodiscard]] inline Stream borrow_cuda_stream(const Device& device, CUstream_st* stream) {
  return detail::adopt_cuda_stream(device, stream, cuda_default_stream_is_per_thread, Stream::borrow);
}

}  // namespace FOREBAY_CUDA_STREAM_MODE

namespace detail {  // NOLINT(modernize-concat-nested-namespaces): the inner one is inline
inline namespace FOREBAY_CUDA_STREAM_MODE {

/// Frees where nothing may be thrown. If the stream cannot be used, the block stays allocated.
inline void free_on_cuda_stream(const Pool& pool, void* pointer, CUstream_st* stream) noexcept {
  try {
    pool.free(pointer, borrow_cuda_stream(pool.device(), stream));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "forebay: %s\n", error.what());
  }
}

}  // namespace FOREBAY_CUDA_STREAM_MODE
}  // namespace detail
}  // namespace forebay
