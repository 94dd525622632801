#pragma once

#include <forebay/pool.hpp>

#include <atomic>
#include <climits>
#include <cstddef>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "status.hpp"

namespace forebay::hip {

class Queue;

/// Rows of pitched memory start at multiples of this, as on AMD's devices.
inline constexpr std::size_t pitch_alignment = 256;
/// The attribute that reports it is an `int`.
inline constexpr std::size_t largest_pitch = INT_MAX;

/// One HIP device. It is made at its first use and never destroyed.
struct Gpu {
  Gpu(int number, const Device& of);

  const int ordinal;
  /// Its default stream is never HIP's null stream, so it is idle, and serves calls that have no stream.
  const Device device;
  // Neither caches, so `hipMemGetInfo` shows each allocation and each free.
  const Pool device_memory;
  const Pool pinned_memory;
  const std::shared_ptr<Queue> null_queue;
  std::atomic<unsigned> flags{};

  std::mutex mutex;  ///< Guards what follows. Never held across a wait.
  std::vector<Queue*> blocking_queues;
  std::set<int> peers;
  hipMemPool_t default_pool{};
  hipMemPool_t current_pool{};
};

/// Fails with `hipErrorNoDevice`, rather than give 0.
[[nodiscard]] int gpu_count();
/// Fails with `status` for an ordinal that no device has.
[[nodiscard]] Gpu& gpu_at(int ordinal, hipError_t status = hipErrorInvalidDevice);
/// The calling thread's.
[[nodiscard]] Gpu& current_gpu();
void make_current(const Gpu& gpu) noexcept;
/// Waits for every device that has been used.
void synchronize_all_gpus();

}  // namespace forebay::hip
