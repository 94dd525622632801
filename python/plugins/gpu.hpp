#pragma once

#include <forebay/graph.hpp>
#include <forebay/pool.hpp>

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

namespace forebay::plugins {

/// One GPU's pool, as PyTorch and CuPy use it: with bare stream handles, and with graphs that they begin and
/// destroy. Every member is thread-safe.
class Gpu {
 public:
  using GraphPoolId = std::pair<unsigned long long, unsigned long long>;

  Gpu(int index, const Pool& pool) : index_{index}, pool_{pool} {}

  [[nodiscard]] const Pool& pool() const noexcept { return pool_; }
  /// Throws `Error` if the stream is another device's.
  [[nodiscard]] Stream stream(void* handle);

  /// Throws as the pool does.
  [[nodiscard]] void* allocate(std::size_t bytes, void* stream_handle);
  /// For a block whose free could not be ordered. It is freed after the next wait for the whole device.
  void set_aside(void* block);
  /// Does nothing during a capture, which a wait would invalidate.
  void empty_cache();

  void begin_capture(GraphPoolId id);
  void end_capture(GraphPoolId id);
  void release_graph(GraphPoolId id);

  std::atomic<std::uint64_t> failures{};

 private:
  /// The graphs that PyTorch destroys together.
  struct GraphPool {
    std::size_t graphs{};
    bool capturing{};
    std::vector<GraphMemory> memories;
  };

  void note_capture_of(const Stream& stream);
  /// These two need the mutex.
  void update_capturing();
  [[nodiscard]] bool is_held(const GraphMemory& memory) const;
  /// Frees what waits for the whole device, if no capture forbids that wait. True if there was any.
  bool settle();

  const int index_;
  const Pool pool_;
  const Stream default_stream_{pool_.device().default_stream()};
  std::atomic<bool> capturing_{};

  std::mutex mutex_;
  std::map<GraphPoolId, GraphPool> graph_pools_;
  std::vector<GraphMemory> retired_;  // Of destroyed graphs, whose last replay may still be running.
  std::vector<void*> set_aside_;
};

}  // namespace forebay::plugins
