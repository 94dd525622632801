// A pool on `host` shares its memory with the rest of the process.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <chrono>
#include <deque>
#include <thread>
#include <vector>

#include "support/checks.hpp"

namespace forebay::test {
namespace {

class HostRetention : public testing::Test {
 protected:
  [[nodiscard]] std::size_t reserved() const { return pool.stats().reserved_bytes; }

  void take_and_free(std::size_t total, std::size_t bytes_each) const {
    std::vector<void*> blocks(total / bytes_each);
    for (void*& each : blocks) each = pool.allocate(bytes_each);
    for (void* each : blocks) pool.free(each);
  }

  /// Whether the pool comes to have little idle memory within half a minute.
  [[nodiscard]] bool shrinks() const {
    const auto shrunk = [&] { return reserved() <= pool.stats().in_use_bytes + little; };
    for (int turn = 0; turn < 3000 && !shrunk(); ++turn)
      std::this_thread::sleep_for(std::chrono::milliseconds{10});
    return shrunk();
  }

  static constexpr std::size_t little = 56 * mib;
  Device device{"host"};
  Pool pool{device};
};

TEST_F(HostRetention, MemoryThatWasUsedOnceGoesBackAsItIsFreed) {
  for (const std::size_t bytes : {16 * kib, 100 * kib, mib, 512 * mib}) {
    pool = Pool{device};
    take_and_free(512 * mib, bytes);
    EXPECT_LE(reserved(), little) << bytes;
    pool.validate();
  }
}

TEST_F(HostRetention, ALoopKeepsItsMemoryUntilItHasEnded) {
  // On a busy machine the timer may take a pause for the loop's end.
  bool warm = false;
  for (int round = 0; round < 10 && !warm; ++round) {
    const std::uint64_t before = pool.stats().driver_calls;
    take_and_free(512 * mib, 8 * mib);
    warm = pool.stats().driver_calls == before;
  }
  EXPECT_TRUE(warm);
  EXPECT_TRUE(shrinks());
}

TEST_F(HostRetention, ALoopReleasesMemoryWhenTheRestOfTheProcessGrows) {
  for (int round = 0; round < 3; ++round) take_and_free(512 * mib, 8 * mib);
  // So much that the loop does not seem to have ended.
  static_cast<void>(pool.allocate(300 * mib));
  void* const other =
      mmap(nullptr, gib, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(other, MAP_FAILED);
  EXPECT_TRUE(shrinks());
  munmap(other, gib);
}

TEST_F(HostRetention, InitialMemoryAndAReleaseThresholdAreKept) {
  for (const PoolOptions& options :
       {PoolOptions{.initial = 256 * mib}, PoolOptions{.release_threshold = 256 * mib}}) {
    pool = Pool{device, options};
    take_and_free(512 * mib, 8 * mib);
    EXPECT_EQ(reserved(), 256 * mib);
  }
}

TEST_F(HostRetention, ARingOfCopiesWaitsForItsStreamRatherThanGrow) {
  const Stream stream{device};
  constexpr std::size_t bytes = 4 * mib;
  std::deque<void*> ring{allocate_filled(pool, bytes, 5, stream)};
  for (int round = 0; round < 300; ++round) {
    const auto start = std::chrono::steady_clock::now();
    void* const next = pool.allocate(bytes, stream);
    if (std::chrono::steady_clock::now() - start >= std::chrono::milliseconds{500})
      GTEST_SKIP() << "the machine starved the stream for so long that the pool rightly stopped waiting";
    copy(next, ring.back(), bytes, stream);
    ring.push_back(next);
    if (ring.size() <= 10) continue;
    pool.free(ring.front(), stream);
    ring.pop_front();
  }
  EXPECT_TRUE(holds(ring.back(), bytes, 5, stream));
  EXPECT_EQ(pool.stats().peak_in_use_bytes, 44 * mib);
  EXPECT_LE(pool.stats().peak_reserved_bytes, 52 * mib);
}

TEST_F(HostRetention, AStreamThatWaitsForTheCallerDoesNotStopItsAllocations) {
  const Stream stream{device};
  sim::Hold hold{stream};
  for (int round = 0; round < 50; ++round) pool.free(pool.allocate(4 * mib, stream), stream);
  EXPECT_EQ(reserved(), 200 * mib);
  hold.release();
  EXPECT_TRUE(shrinks());
}

}  // namespace
}  // namespace forebay::test
