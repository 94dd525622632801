#pragma once

#include <atomic>
#include <type_traits>
#include <vector>

#include "bench/sizes.hpp"
#include "bench/thread_pair.hpp"
#include "replay/peer.hpp"
#include "replay/script.hpp"
#include "replay/timing.hpp"

// A workload is compiled once for the pool and once for the peer, from the same source and the same seeds.
// `prepare` draws the next round's requests, untimed. `run` makes them, and `operations` says how many
// allocations, each with its free, one thread makes in a round. Rounds last a few milliseconds.
namespace forebay::cli {

/// Allocates one block and frees it, over and over.
template <class Allocator>
class Pairs {
 public:
  Pairs(Allocator allocator, std::size_t bytes) : allocator_{allocator}, bytes_{bytes} {}

  [[nodiscard]] static std::size_t operations() { return 50'000; }
  void prepare() {}
  [[gnu::noinline]] void run() {
    const Allocator allocator = allocator_;
    const std::size_t bytes = bytes_;
    for (std::size_t i = 0; i < operations(); ++i) {
      void* block;
      allocator.allocate(bytes, 0, block);
      allocator.free(block, 0);
    }
  }

 private:
  Allocator allocator_;
  std::size_t bytes_;
};

/// Runs a trace.
template <class Allocator>
class Playback {
 public:
  Playback(Allocator allocator, const Script& script)
      : allocator_{allocator}, script_{script}, slots_(script.slots) {}

  [[nodiscard]] std::size_t operations() const { return script_.allocations(); }
  void prepare() {}
  void run() { play(script_, slots_.data(), allocator_); }

 private:
  Allocator allocator_;
  const Script& script_;
  std::vector<void*> slots_;
};

struct Population {
  std::size_t blocks;
  Sizes sizes;
  std::size_t streams = 1;
};

/// Keeps a number of blocks live, and replaces them at random. Each is allocated and freed on one stream.
template <class Allocator>
class Churn {
 public:
  Churn(Allocator allocator, const Population& population, std::uint64_t seed = 0)
      : allocator_{allocator}, population_{population}, random_{seed}, slots_(population.blocks) {
    for (std::uint32_t slot = 0; slot < population.blocks; ++slot) {
      live_.push_back(draw_allocation(slot));
    }
    play(live_, slots_.data(), allocator_);
    // Timing starts once most blocks have been replaced, and the heap is as fragmented as it will stay.
    for (std::size_t replaced = 0; replaced < 3 * population.blocks; replaced += operations()) {
      prepare();
      run();
    }
  }
  Churn(const Churn&) = delete;
  Churn& operator=(const Churn&) = delete;
  ~Churn() {
    // A pool takes its live blocks with it, and its frees may throw.
    if constexpr (std::is_same_v<Allocator, PeerAllocator>) {
      for (void* block : slots_) allocator_.free(block, 0);
    }
  }

  [[nodiscard]] static std::size_t operations() { return 20'000; }
  void prepare() {
    calls_.clear();
    for (std::size_t i = 0; i < operations(); ++i) {
      Call& victim = live_[random_() % live_.size()];
      calls_.push_back({victim.bytes, victim.slot, victim.stream, true});
      victim = calls_.emplace_back(draw_allocation(victim.slot));
    }
  }
  void run() { play(calls_, slots_.data(), allocator_); }

 private:
  Call draw_allocation(std::uint32_t slot) {
    return {population_.sizes.draw(random_), slot,
            static_cast<std::uint16_t>(random_() % population_.streams), false};
  }

  Allocator allocator_;
  Population population_;
  Random random_;
  std::vector<void*> slots_;
  std::vector<Call> live_;
  std::vector<Call> calls_;
};

/// Frees every other block of a heap, and times requests that are just too large for those gaps. Returns the
/// nanoseconds for each, and leaves nothing live.
template <class Allocator>
[[nodiscard]] double time_among_gaps(const Allocator allocator, std::size_t gaps) {
  constexpr std::size_t gap_bytes = 64 * kib;
  constexpr std::size_t requests = 500;
  std::vector<void*> blocks(2 * gaps);
  std::vector<void*> larger(requests);
  for (void*& block : blocks) allocator.allocate(gap_bytes, 0, block);
  for (std::size_t i = 0; i < blocks.size(); i += 2) allocator.free(blocks[i], 0);
  const double nanoseconds = nanoseconds_of([&] {
    for (void*& block : larger) allocator.allocate(gap_bytes + 256, 0, block);
  });
  for (std::size_t i = 1; i < blocks.size(); i += 2) allocator.free(blocks[i], 0);
  for (void* block : larger) allocator.free(block, 0);
  return nanoseconds / requests;
}

/// One thread allocates on stream 0, and passes the blocks to another that frees them on stream 1.
template <class Allocator>
class HandOver {
 public:
  HandOver(Allocator allocator, Sizes sizes) : allocator_{allocator}, sizes_{sizes} {}

  [[nodiscard]] double round() {
    for (std::size_t& bytes : requests_) bytes = sizes_.draw(random_);
    produced_ = consumed_ = 0;
    return pair_.run([this] { produce(); }, [this] { consume(); }) / blocks;
  }

 private:
  static constexpr std::size_t blocks = 32'768;
  // Blocks change hands in batches, so that the queue costs little beside the calls being measured.
  static constexpr std::size_t batch = 64;
  static constexpr std::size_t max_in_flight = 512;

  void produce() {
    const Allocator allocator = allocator_;
    for (std::size_t next = 0; next < blocks; produced_.store(next, std::memory_order_release)) {
      if (!pair_.await([&] { return next - consumed_ < max_in_flight; })) return;
      for (const std::size_t end = next + batch; next < end; ++next) {
        allocator.allocate(requests_[next], 0, queue_[next % max_in_flight]);
      }
    }
  }

  void consume() {
    const Allocator allocator = allocator_;
    for (std::size_t next = 0; next < blocks; consumed_.store(next, std::memory_order_release)) {
      if (!pair_.await([&] { return next < produced_; })) return;
      for (const std::size_t end = next + batch; next < end; ++next) {
        allocator.free(queue_[next % max_in_flight], 1);
      }
    }
  }

  alignas(64) std::atomic<std::size_t> produced_ = 0;
  Random random_;
  alignas(64) std::atomic<std::size_t> consumed_ = 0;
  ThreadPair pair_;
  Allocator allocator_;
  Sizes sizes_;
  std::vector<std::size_t> requests_ = std::vector<std::size_t>(blocks);
  std::vector<void*> queue_ = std::vector<void*>(max_in_flight);
};

}  // namespace forebay::cli
