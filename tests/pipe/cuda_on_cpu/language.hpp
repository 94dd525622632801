#pragma once

#include <array>
#include <barrier>
#include <bit>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

// Enough of CUDA's language to run kernels on the CPU: a thread for each of a block's, and one block after
// another. A thread that skips a collective call hangs, as it may on a GPU.
// NOLINTBEGIN(readability-identifier-naming)
#define __host__
#define __device__
#define __global__
#define __shared__ static

namespace forebay::test::cpu {

inline constexpr unsigned warp_lanes = 32;

struct Index {
  unsigned x{}, y{}, z{};
};

/// The lanes of one mask in one warp.
struct Meeting {
  explicit Meeting(unsigned mask) : all_here{std::popcount(mask)} {}

  std::barrier<> all_here;
  std::array<unsigned long long, warp_lanes> values{};
};

struct Block {
  Block(unsigned count, bool together) : threads{count}, converged{together}, all_here{count} {}

  const unsigned threads;
  /// Whether a warp's lanes reach `__activemask` all together, or each alone.
  const bool converged;
  std::barrier<> all_here;
  std::mutex mutex;
  std::map<std::pair<unsigned, unsigned>, Meeting> meetings;
};

inline thread_local Block* block;
inline thread_local unsigned rank;

inline Meeting& meeting_of(unsigned mask) {
  if ((mask >> rank % warp_lanes & 1) == 0) std::abort();
  const std::scoped_lock lock{block->mutex};
  return block->meetings.try_emplace({rank / warp_lanes, mask}, mask).first->second;
}

inline std::array<unsigned long long, warp_lanes> gather(unsigned mask, unsigned long long value) {
  Meeting& meeting = meeting_of(mask);
  meeting.values[rank % warp_lanes] = value;
  meeting.all_here.arrive_and_wait();
  const auto values = meeting.values;
  meeting.all_here.arrive_and_wait();
  return values;
}

}  // namespace forebay::test::cpu

inline thread_local forebay::test::cpu::Index threadIdx, blockIdx, blockDim;

inline void __syncthreads() {
  forebay::test::cpu::block->all_here.arrive_and_wait();
}

inline void __syncwarp(unsigned mask) {
  forebay::test::cpu::meeting_of(mask).all_here.arrive_and_wait();
}

inline unsigned __activemask() {
  using namespace forebay::test::cpu;
  const unsigned lanes = std::min(warp_lanes, block->threads - rank / warp_lanes * warp_lanes);
  return block->converged ? ~0U >> (warp_lanes - lanes) : 1U << rank % warp_lanes;
}

inline unsigned long long __shfl_sync(unsigned mask, unsigned long long value, int lane) {
  return forebay::test::cpu::gather(mask, value).at(lane);
}

inline unsigned __match_any_sync(unsigned mask, unsigned long long value) {
  const auto values = forebay::test::cpu::gather(mask, value);
  unsigned same = 0;
  for (unsigned lane = 0; lane < values.size(); ++lane) same |= values[lane] == value ? 1U << lane : 0;
  return same & mask;
}

inline int __ffs(int bits) {
  return __builtin_ffs(bits);
}

inline int __popc(unsigned bits) {
  return std::popcount(bits);
}

inline void __nanosleep(unsigned /*nanoseconds*/) {
  std::this_thread::yield();
}

inline unsigned atomicAdd(unsigned* sum, unsigned amount) {
  return std::atomic_ref{*sum}.fetch_add(amount, std::memory_order_relaxed);
}
// NOLINTEND(readability-identifier-naming)

namespace forebay::test::cpu {

inline void run_grid(unsigned blocks, Index shape, bool converged, const std::function<void()>& kernel) {
  Block shared{shape.x * shape.y * shape.z, converged};
  std::vector<std::jthread> threads;
  for (unsigned each = 0; each < shared.threads; ++each) {
    threads.emplace_back([&, each] {
      block = &shared;
      rank = each;
      blockDim = shape;
      threadIdx = {each % shape.x, each / shape.x % shape.y, each / shape.x / shape.y};
      for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
        kernel();
        __syncthreads();
      }
    });
  }
}

}  // namespace forebay::test::cpu
