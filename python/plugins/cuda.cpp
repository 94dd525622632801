// The pool of each GPU, which all libraries share. Nothing here opens the driver before the first allocation,
// so a program may still fork, or choose its devices, after it has imported those libraries.
#include <forebay/pool.hpp>

#include <array>
#include <memory>
#include <string>

#include "plugins_cuda.hpp"
#include "request.hpp"

namespace forebay::plugins {
namespace {

struct Gpu {
  explicit Gpu(const Pool& pool)
      : torch{framework::make_allocator(pool.c_handle())}, cupy{torch->sibling()}, others{torch->sibling()} {}

  std::shared_ptr<framework::Allocator> torch;
  std::shared_ptr<framework::Allocator> cupy;
  std::shared_ptr<framework::Allocator> others;
};

// PyTorch's index of a device is a signed byte. The objects are never destroyed.
std::array<std::atomic<Gpu*>, 128> gpus;

std::atomic<int> pinned_device{-1};
thread_local bool has_allocated;

Gpu* used_gpu(int device) noexcept {
  return static_cast<std::size_t>(device) < gpus.size() ? gpus[device].load(std::memory_order_acquire)
                                                        : nullptr;
}

/// If two threads race, the first one's pool is chosen.
Gpu& choose_pool(int device, const Pool& pool) {
  if (Gpu* const used = used_gpu(device)) return *used;
  auto fresh = std::make_unique<Gpu>(pool);
  Gpu* earlier = nullptr;
  return gpus.at(device).compare_exchange_strong(earlier, fresh.get()) ? *fresh.release() : *earlier;
}

Device device_at(int device) {
  return Device{"cuda:" + std::to_string(device)};
}

}  // namespace

framework::Allocator& allocator_of(int device, Library library) {
  Gpu* const used = used_gpu(device);
  const Gpu& gpu = used != nullptr ? *used : choose_pool(device, device_at(device).default_pool());
  if (library == Library::others) return *gpu.others;
  return library == Library::torch ? *gpu.torch : *gpu.cupy;
}

void admit_peers() {
  for (int index = 0;; ++index) {
    try {
      static_cast<void>(device_at(index).default_stream());
    } catch (const Error&) {
      return;
    }
  }
}

framework::Allocator& pinned_allocator(int device) {
  static const auto* const allocator = [&] {
    const Pool pool = device_at(device).default_pool(MemoryKind::pinned);
    pinned_device = device;
    return new std::shared_ptr<framework::Allocator>{framework::make_allocator(pool.c_handle())};
  }();
  return **allocator;
}

void prepare_thread(int device) noexcept {
  if (has_allocated) [[likely]]
    return;
  succeeds([&] { device_at(device).ensure_context(); }, ErrorCode::invalid_state);
  has_allocated = true;
}

Allocated allocate(int device, framework::Allocator& allocator, std::size_t bytes, framework::Home& home,
                   const framework::Call& call) noexcept {
  prepare_thread(device);
  bool failed = true;
  void* const block = serve([&] {
    void* const given = allocator.allocate(bytes, home, call);
    failed = false;
    return given;
  });
  return {block, failed};
}

}  // namespace forebay::plugins

using namespace forebay;
using namespace forebay::plugins;

bool forebay_plugin_cuda_use(int device, forebay_pool* pool) {
  bool chosen = false;
  succeeds([&] { chosen = choose_pool(device, Pool{pool}).torch->pool() == pool; });
  return chosen;
}

bool forebay_plugin_cuda_is_used(int device) {
  return used_gpu(device) != nullptr;
}

int forebay_plugin_cuda_pinned_device() {
  return pinned_device;
}

void forebay_plugin_cuda_open(int device) {
  succeeds([&] { static_cast<void>(allocator_of(device, Library::torch)); });
}
