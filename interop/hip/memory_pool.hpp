#pragma once

#include <array>
#include <cstdint>
#include <deque>

#include "access.hpp"
#include "gpu.hpp"

namespace forebay::hip {

/// A HIP pool: one of Forebay's, with HIP's counters and a threshold that can change. Thread-safe.
class MemoryPool {
 public:
  static constexpr hipError_t unknown_handle = hipErrorInvalidValue;

  /// At most `capacity` bytes can be allocated at once.
  MemoryPool(Gpu& gpu, bool shareable, std::size_t capacity = SIZE_MAX);

  [[nodiscard]] Gpu& gpu() const noexcept { return gpu_; }
  [[nodiscard]] bool shareable() const noexcept { return shareable_; }
  [[nodiscard]] AccessList& access() noexcept { return access_; }

  [[nodiscard]] void* allocate(std::size_t bytes, const Stream& stream);
  void free(void* pointer, std::size_t bytes, const Stream& stream);

  /// Gives back idle memory beyond `keep` reserved bytes. It never waits, so it does nothing while a free is
  /// pending.
  void trim(std::size_t keep);
  /// Trims to the release threshold, if there has been a free since the last time.
  void trim_to_threshold();

  void get(hipMemPoolAttr attribute, void* value);
  void set(hipMemPoolAttr attribute, const void* value);

 private:
  [[nodiscard]] bool frees_are_done();
  void release_beyond(std::size_t keep);

  Gpu& gpu_;
  const bool shareable_;
  const std::size_t capacity_;
  const Pool pool_;
  AccessList access_;

  std::mutex mutex_;
  std::deque<Event> frees_;
  bool over_threshold_{};
  std::array<int, 3> reuse_policies_{1, 1, 1};
  std::uint64_t threshold_{};
  std::uint64_t used_{};
  std::uint64_t peak_used_{};
  std::uint64_t peak_reserved_{};
};

[[nodiscard]] std::shared_ptr<MemoryPool> pool_of(hipMemPool_t handle);
[[nodiscard]] hipMemPool_t add_pool(const std::shared_ptr<MemoryPool>& pool);
/// Its allocations keep it alive.
void remove_pool(hipMemPool_t handle);
void remove_pools(Gpu& gpu);
/// What HIP does at each synchronisation.
void trim_pools_to_thresholds();

}  // namespace forebay::hip
