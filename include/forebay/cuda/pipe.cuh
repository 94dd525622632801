#pragma once

#include <forebay/pipe_layout.h>

#include <cuda/atomic>
#include <forebay/cuda/stream.hpp>
#include <forebay/pipe.hpp>

#include <cstddef>
#include <type_traits>

// A pipe's two ends in CUDA kernels, for compute capability 7.0 and later. Any number of kernels of the
// pipe's device may use either end at once. No call waits for another thread's progress, because a GPU does
// not promise that the other thread is running: a full or empty pipe is a result.
namespace forebay {

/// Who makes a reservation together. Every thread of the warp or the block must make the call, with the same
/// count, and later reach the commit, as for `__syncwarp` or `__syncthreads`.
enum class CudaGroup : unsigned char { thread, warp, block };

namespace detail::gpu {

inline constexpr unsigned warp_size = 32;

using Counter = ::cuda::atomic_ref<unsigned, ::cuda::thread_scope_device>;

__device__ inline unsigned load(unsigned& counter) {
  return Counter{counter}.load(::cuda::std::memory_order_acquire);
}

__device__ inline bool swap(unsigned& counter, unsigned& expected, unsigned desired) {
  return Counter{counter}.compare_exchange_strong(expected, desired, ::cuda::std::memory_order_acq_rel);
}

__device__ inline unsigned rank_in_block() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

/// A block's last warp may be short.
__device__ inline unsigned lanes_of_warp() {
  const unsigned rest = blockDim.x * blockDim.y * blockDim.z - rank_in_block() / warp_size * warp_size;
  return rest >= warp_size ? ~0U : (1U << rest) - 1;
}

/// Some runs of equal length, one after another. It has 8 bytes, so that one shuffle moves it.
struct Claim {
  __device__ Claim(unsigned start, unsigned runs)
      : bits{static_cast<unsigned long long>(runs) << 32 | start} {}
  __device__ explicit Claim(unsigned long long packed = 0) : bits{packed} {}

  [[nodiscard]] __device__ unsigned start() const { return static_cast<unsigned>(bits); }
  [[nodiscard]] __device__ unsigned runs() const { return static_cast<unsigned>(bits >> 32); }

  unsigned long long bits;
};

/// One end of a ring, with the protocol of <forebay/pipe_layout.h>.
template <bool writes>
struct RingEnd {
  forebay_pipe_header* ring;

  [[nodiscard]] __device__ forebay_pipe_end& own() const { return writes ? ring->write : ring->read; }

  /// As many runs of `count` packets as there is room for, up to `most`.
  [[nodiscard]] __device__ Claim claim(unsigned count, unsigned most) const {
    constexpr unsigned longest_pause_ns = 1U << 14;
    if (count == 0) return Claim{};
    for (unsigned pause_ns = 32;; pause_ns += pause_ns < longest_pause_ns ? pause_ns : 0) {
      unsigned start = load(own().reserved);
      const unsigned limit =
          writes ? load(ring->read.published) + ring->capacity : load(ring->write.published);
      const unsigned fit = (limit - start) / count;
      const unsigned runs = fit < most ? fit : most;
      if (runs == 0 || swap(own().reserved, start, start + runs * count)) return {start, runs};
      __nanosleep(pause_ns);
    }
  }

  /// One swap serves all of `lanes`, in which this thread is. The lowest lanes get what there is.
  [[nodiscard]] __device__ Claim claim_for_lanes(unsigned lanes, unsigned count, unsigned most) const {
    const int leader = __ffs(static_cast<int>(lanes)) - 1;
    const Claim made = static_cast<int>(rank_in_block() % warp_size) == leader ? claim(count, most) : Claim{};
    __syncwarp(lanes);  // A shuffle alone would not pass on what the leader acquired.
    return Claim{__shfl_sync(lanes, made.bits, leader)};
  }

  /// The caller's run is the first of the result, if that has any.
  template <CudaGroup group>
  [[nodiscard]] __device__ Claim reserve(unsigned count) const {
    if constexpr (group == CudaGroup::thread) {
      // Only one of the swaps that race can succeed, so lanes that ask for the same thing ask together.
      const unsigned active = __activemask();
      const unsigned same_end = __match_any_sync(active, reinterpret_cast<unsigned long long>(&own()));
      const unsigned lanes = same_end & __match_any_sync(active, count);
      const Claim all = claim_for_lanes(lanes, count, __popc(lanes));
      const unsigned before = __popc(lanes & ((1U << rank_in_block() % warp_size) - 1));
      return before < all.runs() ? Claim{all.start() + before * count, 1} : Claim{};
    } else if constexpr (group == CudaGroup::warp) {
      return claim_for_lanes(lanes_of_warp(), count, 1);
    } else {
      __shared__ unsigned long long passed;
      if (rank_in_block() == 0) passed = claim(count, 1).bits;
      __syncthreads();
      const Claim made{passed};
      __syncthreads();
      return made;
    }
  }

  template <CudaGroup group>
  __device__ void commit(unsigned count) const {
    if constexpr (group == CudaGroup::thread) {
      const unsigned done = Counter{own().done}.fetch_add(count, ::cuda::std::memory_order_acq_rel) + count;
      if (done != load(own().reserved)) return;
      for (unsigned seen = load(own().published); done - seen - 1 < ring->capacity;) {
        if (swap(own().published, seen, done)) return;
      }
    } else if constexpr (group == CudaGroup::warp) {
      __syncwarp(lanes_of_warp());
      if (rank_in_block() % warp_size == 0) commit<CudaGroup::thread>(count);
      __syncwarp(lanes_of_warp());
    } else {
      __syncthreads();
      if (rank_in_block() == 0) commit<CudaGroup::thread>(count);
      __syncthreads();
    }
  }
};

template <class T>
class PipeEnd;

}  // namespace detail::gpu

/// Packets in a row, to write or read in place; `T` is const for a reader. The end of its scope commits it. A
/// commit takes effect once no reservation of its end is open, which is by the end of the kernels that use
/// it.
template <class T, CudaGroup group>
class CudaReservation {
 public:
  CudaReservation(const CudaReservation&) = delete;
  CudaReservation& operator=(const CudaReservation&) = delete;
  __device__ ~CudaReservation() { commit(); }

  /// False if nothing could be reserved, and after the commit. It is the same for the whole group.
  __device__ explicit operator bool() const { return count_ != 0; }
  [[nodiscard]] __device__ unsigned size() const { return count_; }
  __device__ T& operator[](unsigned index) const {
    auto* const slots = reinterpret_cast<T*>(end_.ring + 1);
    return slots[(start_ + index) & slot_mask_];
  }

  /// A second call does nothing.
  __device__ void commit() {
    if (count_ != 0) end_.template commit<group>(count_);
    count_ = 0;
  }

 private:
  friend detail::gpu::PipeEnd<T>;
  using End = detail::gpu::RingEnd<!std::is_const_v<T>>;

  __device__ CudaReservation(End end, detail::gpu::Claim claim, unsigned count)
      : end_{end}, start_{claim.start()}, count_{claim.runs() * count}, slot_mask_{end.ring->slot_mask} {}

  End end_;
  unsigned start_;
  unsigned count_;
  unsigned slot_mask_;
};

namespace detail::gpu {

template <class T>
class PipeEnd {
 public:
  /// On the host. Throws `Error` unless the pipe is in a CUDA device's memory. It does not keep the pipe
  /// alive: give a kernel's stream a `record_use` of its range, unless that is the pipe's own stream.
  // NOLINTNEXTLINE(google-explicit-constructor): so that a pipe is passed to a kernel as it is
  PipeEnd(const Pipe<std::remove_const_t<T>>& pipe) : PipeEnd{pipe.device_ring()} {
    require_cuda(pipe.device());
  }
  /// From `forebay_pipe_range`, for a pipe of `T` in a CUDA device's memory. Nothing is checked.
  __host__ __device__ explicit PipeEnd(void* ring) : end_{static_cast<forebay_pipe_header*>(ring)} {}

  /// Exactly `count` packets in a row, or none if that is 0 or more than there are.
  template <CudaGroup group = CudaGroup::thread>
  [[nodiscard]] __device__ CudaReservation<T, group> try_reserve(unsigned count) const {
    return {end_, end_.template reserve<group>(count), count};
  }

  /// The packets that it holds. Other threads can make it stale at once.
  [[nodiscard]] __device__ unsigned size() const {
    const unsigned read = load(end_.ring->read.published);
    const unsigned held = load(end_.ring->write.published) - read;
    return held < capacity() ? held : capacity();
  }
  [[nodiscard]] __device__ unsigned capacity() const { return end_.ring->capacity; }

 private:
  RingEnd<!std::is_const_v<T>> end_;
};

}  // namespace detail::gpu

/// A kernel's parameter for writing a `Pipe<T>`. It also has `try_reserve<group>`, `size` and `capacity`.
template <class T>
class CudaPipeWriter : public detail::gpu::PipeEnd<T> {
 public:
  using detail::gpu::PipeEnd<T>::PipeEnd;

  /// False if the pipe is full.
  [[nodiscard]] __device__ bool try_write(const T& packet) const {
    const auto one = this->try_reserve(1);
    if (one) one[0] = packet;
    return static_cast<bool>(one);
  }
};

/// The same for reading.
template <class T>
class CudaPipeReader : public detail::gpu::PipeEnd<const T> {
 public:
  using detail::gpu::PipeEnd<const T>::PipeEnd;

  /// False, leaving `packet` as it was, if the pipe is empty.
  [[nodiscard]] __device__ bool try_read(T& packet) const {
    const auto one = this->try_reserve(1);
    if (one) packet = one[0];
    return static_cast<bool>(one);
  }
};

}  // namespace forebay
