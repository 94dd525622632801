#include "gpu.hpp"

#include <forebay/error.hpp>

#include <algorithm>

#include "cuda_context.hpp"
#include "request.hpp"

namespace forebay::plugins {
namespace {

constexpr std::uintptr_t legacy_stream_handle = 1;

bool contains(const std::vector<GraphMemory>& memories, const GraphMemory& memory) {
  return std::find(memories.begin(), memories.end(), memory) != memories.end();
}

}  // namespace

// Any other stream than the default one can be destroyed, or drawn into a capture, with no word to an
// allocator. So it is borrowed, which asks the driver each time.
Stream Gpu::stream(void* handle) {
  if (reinterpret_cast<std::uintptr_t>(handle) <= legacy_stream_handle) return default_stream_;
  Stream borrowed = Stream::borrow(pool_.device(), handle);
  if (capturing_.load(std::memory_order_acquire)) note_capture_of(borrowed);
  return borrowed;
}

// Threads seldom capture at once. If they do, the memory stays until the graphs of all of them have gone.
void Gpu::note_capture_of(const Stream& stream) {
  succeeds([&] {
    const GraphMemory memory = GraphMemory::of(stream);
    const std::lock_guard guard{mutex_};
    for (auto& [id, each] : graph_pools_) {
      if (each.capturing && !contains(each.memories, memory)) each.memories.push_back(memory);
    }
  });
}

void* Gpu::allocate(std::size_t bytes, void* stream_handle) {
  const Stream ordered_by = stream(stream_handle);
  try {
    return pool_.allocate(bytes, ordered_by);
  } catch (const OutOfMemory&) {
    if (!settle()) throw;
  }
  return pool_.allocate(bytes, ordered_by);
}

void Gpu::set_aside(void* block) {
  const std::lock_guard guard{mutex_};
  set_aside_.push_back(block);
}

void Gpu::empty_cache() {
  if (capturing_) return;
  settle();
  pool_.collect();
}

void Gpu::update_capturing() {
  capturing_ = std::any_of(graph_pools_.begin(), graph_pools_.end(),
                           [](const auto& each) { return each.second.capturing; });
}

bool Gpu::is_held(const GraphMemory& memory) const {
  return std::any_of(graph_pools_.begin(), graph_pools_.end(),
                     [&](const auto& each) { return contains(each.second.memories, memory); });
}

void Gpu::begin_capture(GraphPoolId id) {
  const std::lock_guard guard{mutex_};
  GraphPool& graph_pool = graph_pools_[id];
  ++graph_pool.graphs;
  graph_pool.capturing = true;
  update_capturing();
}

void Gpu::end_capture(GraphPoolId id) {
  const std::lock_guard guard{mutex_};
  if (const auto found = graph_pools_.find(id); found != graph_pools_.end()) found->second.capturing = false;
  update_capturing();
}

void Gpu::release_graph(GraphPoolId id) {
  {
    const std::lock_guard guard{mutex_};
    const auto found = graph_pools_.find(id);
    if (found == graph_pools_.end() || --found->second.graphs != 0) return;
    const auto ended = graph_pools_.extract(found);
    update_capturing();
    for (const GraphMemory& memory : ended.mapped().memories) {
      if (!is_held(memory)) retired_.push_back(memory);
    }
  }
  settle();
}

// The mutex is held across the wait, since that is what keeps a capture from beginning meanwhile.
bool Gpu::settle() {
  const std::lock_guard guard{mutex_};
  if (capturing_ || (retired_.empty() && set_aside_.empty()) || !synchronize_context(index_)) return false;
  for (const GraphMemory& memory : std::exchange(retired_, {})) memory.release();
  for (void* const block : std::exchange(set_aside_, {})) succeeds([&] { pool_.free(block); });
  return true;
}

}  // namespace forebay::plugins
