#include "cuda_allocator.hpp"

#include <forebay/check.hpp>

#include <cstdint>
#include <memory>
#include <string>

#include "plugins_cuda.hpp"
#include "pool/named_groups.hpp"
#include "request.hpp"

namespace forebay::plugins {

struct CudaAllocator::Open {
  explicit Open(forebay_pool* shared) : pool{shared} {}

  /// Empty if Forebay cannot order work by it, as for a stream of another GPU.
  [[nodiscard]] std::optional<Stream> stream_for(NativeStream native) const {
    constexpr std::uintptr_t legacy_handle = 1;
    if (!native) return {};
    if (reinterpret_cast<std::uintptr_t>(*native) <= legacy_handle) return legacy;
    try {
      // The driver reuses a destroyed stream's handle. Borrowing tells the two apart.
      return Stream::borrow(device, *native);
    } catch (const Error&) {
      return {};
    }
  }

  [[nodiscard]] void* take(std::size_t bytes, const Stream& stream) const {
    const std::optional<Group> group = detail::thread_group_in(pool);
    return group ? group->allocate(bytes, stream) : pool.allocate(bytes, stream);
  }

  Pool pool;
  Device device{pool.device()};
  Stream legacy{device.default_stream()};
  // A block with no stream is allocated and freed on the first of these. Its use by the second, which never
  // allocates, makes its reuse wait for a barrier.
  Stream home{Stream::affine(device, nullptr)};
  Stream any_stream{Stream::affine(device, nullptr)};
  bool checked{checking()};
};

CudaAllocator::~CudaAllocator() {
  delete open_.load();
}

const CudaAllocator::Open& CudaAllocator::open() {
  const Open* earlier = open_.load(std::memory_order_acquire);
  if (earlier != nullptr) [[likely]]
    return *earlier;
  framework::Allocator& share = allocator_of(device_, Library::others);
  share.join_pool();
  admit_peers();
  auto fresh = std::make_unique<const Open>(share.pool());
  return open_.compare_exchange_strong(earlier, fresh.get()) ? *fresh.release() : *earlier;
}

void* CudaAllocator::allocate(std::size_t bytes, NativeStream stream) {
  return serve_or_throw([&] {
    const Open& gpu = open();
    if (const std::optional<Stream> ordering = gpu.stream_for(stream)) return gpu.take(bytes, *ordering);
    void* const block = gpu.take(bytes, gpu.home);
    // Checked mode fills a new block on the default stream, which a non-blocking stream does not wait for.
    if (gpu.checked) succeeds([&] { gpu.legacy.synchronize(); });
    return block;
  });
}

void CudaAllocator::free(void* block, NativeStream stream) {
  if (block == nullptr) return;
  const Open& gpu = open();
  try {
    if (const std::optional<Stream> ordering = gpu.stream_for(stream)) return gpu.pool.free(block, *ordering);
    record_use(block, gpu.any_stream);
    gpu.pool.free(block, gpu.home);
  } catch (const Error& error) {
    // The caller is usually a destructor. After a fork or the driver's exit there is nothing to free.
    if (error.code() == ErrorCode::invalid_argument) throw;
    suppress(error, ErrorCode::invalid_state, "a plug-in's free");
  }
}

std::size_t CudaAllocator::available_bytes() const {
  return allocator_of(device_, Library::others).available_bytes();
}

}  // namespace forebay::plugins
