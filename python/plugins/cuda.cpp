// The allocator of PyTorch and CuPy on CUDA. Nothing here opens the driver before the first allocation, so a
// program may still fork, or choose its devices, after it has imported those libraries.
#include <forebay/block.hpp>
#include <forebay/error.hpp>

#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>
#include <string>
#include <unordered_map>

#include "gpu.hpp"
#include "plugins.h"
#include "request.hpp"

namespace forebay::plugins {
namespace {

// PyTorch's index of a device is a signed byte. The objects are never destroyed.
std::array<std::atomic<Gpu*>, 128> gpus;

Gpu* used_gpu(int device) noexcept {
  return static_cast<std::size_t>(device) < gpus.size() ? gpus[device].load(std::memory_order_acquire)
                                                        : nullptr;
}

/// If two threads race, the first one's pool is chosen.
Gpu& choose_pool(int device, const Pool& pool) {
  auto fresh = std::make_unique<Gpu>(device, pool);
  Gpu* earlier = nullptr;
  return gpus.at(device).compare_exchange_strong(earlier, fresh.get()) ? *fresh.release() : *earlier;
}

Gpu& gpu_at(int device) {
  Gpu* const used = used_gpu(device);
  return used != nullptr ? *used
                         : choose_pool(device, Device{"cuda:" + std::to_string(device)}.default_pool());
}

template <class Visit>
void for_each_used_gpu(const Visit& visit) {
  for (const std::atomic<Gpu*>& each : gpus) {
    if (Gpu* const gpu = each.load(std::memory_order_acquire)) visit(*gpu);
  }
}

/// The further streams of each block. PyTorch names a stream before it queues the work there, and a use of a
/// borrowed stream covers only what is queued already, so the pool is told at the free.
class FurtherStreams {
 public:
  void add(void* block, void* stream) {
    const std::lock_guard guard{mutex_};
    std::vector<void*>& streams = streams_[block];
    if (std::find(streams.begin(), streams.end(), stream) == streams.end()) streams.push_back(stream);
    any_ = true;
  }

  [[nodiscard]] std::vector<void*> take(void* block) {
    if (!any_.load(std::memory_order_acquire)) return {};
    const std::lock_guard guard{mutex_};
    auto entry = streams_.extract(block);
    any_ = !streams_.empty();
    return entry ? std::move(entry.mapped()) : std::vector<void*>{};
  }

 private:
  std::atomic<bool> any_{};
  std::mutex mutex_;
  std::unordered_map<void*, std::vector<void*>> streams_;
};

FurtherStreams& further_streams() {
  static auto* const streams = new FurtherStreams;
  return *streams;
}

// A handle does not say whose it is. A null one could be any GPU's, and another is refused by all but its
// own.
void record_further_use(void* block, Gpu& home, void* handle) {
  if (handle != nullptr && succeeds([&] { record_use(block, home.stream(handle)); })) return;
  bool recorded = false;
  for_each_used_gpu([&](Gpu& gpu) { recorded |= succeeds([&] { record_use(block, gpu.stream(handle)); }); });
  if (!recorded) throw Error{ErrorCode::invalid_argument, "the stream is of no GPU in use"};
}

template <class Ask>
std::size_t figure_of(int device, const Ask& ask) noexcept {
  std::size_t figure = 0;
  succeeds([&] { figure = ask(gpu_at(device).pool()); });
  return figure;
}

}  // namespace
}  // namespace forebay::plugins

using namespace forebay;
using namespace forebay::plugins;

bool forebay_plugin_cuda_use(int device, forebay_pool* pool) {
  bool chosen = false;
  succeeds([&] { chosen = choose_pool(device, Pool{pool}).pool().c_handle() == pool; });
  return chosen;
}

bool forebay_plugin_cuda_is_used(int device) {
  return used_gpu(device) != nullptr;
}

uint64_t forebay_plugin_cuda_failures(int device) {
  const Gpu* const gpu = used_gpu(device);
  return gpu != nullptr ? gpu->failures.load() : 0;
}

size_t forebay_plugin_cuda_in_use(int device) {
  return figure_of(device, [](const Pool& pool) { return pool.stats().in_use_bytes; });
}

size_t forebay_plugin_cuda_reserved(int device) {
  return figure_of(device, [](const Pool& pool) { return pool.stats().reserved_bytes; });
}

size_t forebay_plugin_cuda_available(int device) {
  return figure_of(device, [](const Pool& pool) {
    const PoolStats stats = pool.stats();
    const std::size_t idle = stats.reserved_bytes - std::min(stats.in_use_bytes, stats.reserved_bytes);
    return pool.device().memory_info().free_bytes + idle;
  });
}

void* forebay_plugin_cuda_allocate(size_t bytes, int device, void* stream) {
  if (bytes == 0) return nullptr;
  void* const block = serve([&] { return gpu_at(device).allocate(bytes, stream); });
  if (Gpu* const gpu = used_gpu(device); block == nullptr && gpu != nullptr) ++gpu->failures;
  return block;
}

void* forebay_plugin_cuda_allocate_or_throw(size_t bytes, int device, void* stream) {
  void* const block = forebay_plugin_cuda_allocate(bytes, device, stream);
  if (block != nullptr || bytes == 0) return block;
  // Libraries that retry with a smaller batch look for the words of PyTorch's own allocator.
  const std::string opening = forebay_plugin_ran_out_of_memory() ? "CUDA out of memory. " : "";
  throw std::runtime_error{opening + forebay_plugin_error()};
}

void forebay_plugin_cuda_free(void* block, size_t /*bytes*/, int device, void* stream) {
  Gpu* const gpu = used_gpu(device);
  if (block == nullptr || gpu == nullptr) return;
  const bool freed = succeeds([&] {
    for (void* const handle : further_streams().take(block)) record_further_use(block, *gpu, handle);
    gpu->pool().free(block, gpu->stream(stream));
  });
  // As on a stream whose capture has failed, where no event can be recorded.
  if (!freed) succeeds([&] { gpu->set_aside(block); });
}

void forebay_plugin_cuda_record_stream(void* pointer, void* stream) {
  // A tensor may view memory that another allocator owns, which PyTorch's own allocator ignores too.
  if (const std::optional<BlockInfo> found = forebay::find(pointer))
    further_streams().add(found->base, stream);
}

void forebay_plugin_cuda_empty_cache() {
  for_each_used_gpu([](Gpu& gpu) { succeeds([&] { gpu.empty_cache(); }); });
}

void forebay_plugin_cuda_begin_capture(int device, forebay_graph_pool_id id) {
  succeeds([&] { gpu_at(device).begin_capture({id.first, id.second}); });
}

void forebay_plugin_cuda_end_capture(int device, forebay_graph_pool_id id) {
  succeeds([&] { gpu_at(device).end_capture({id.first, id.second}); });
}

void forebay_plugin_cuda_release_graph(int device, forebay_graph_pool_id id) {
  succeeds([&] { gpu_at(device).release_graph({id.first, id.second}); });
}
