// Deferred coalescing and per-thread counters must not be visible to callers.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <tuple>
#include <vector>

#include "pool/quick_lists.hpp"
#include "pool/usage.hpp"
#include "support/checks.hpp"
#include "support/random.hpp"

namespace forebay::test {
namespace {

using detail::QuickLists;

class SteadyState : public testing::Test {
 protected:
  Device device{"sim:0"};
  Pool pool{device};
};

TEST_F(SteadyState, ABlockInAQuickListIsNotLiveToAnyCall) {
  for (const std::size_t bytes : {48 * kib, QuickLists::big_bytes}) {
    void* const block = pool.allocate(bytes);
    pool.free(block);
    EXPECT_TRUE(pool.blocks().empty());
    pool.validate();
    EXPECT_ERROR(invalid_argument, lock(offset(block, bytes - 1)));
    EXPECT_ERROR(invalid_argument, record_use(block, device.default_stream()));
    EXPECT_ERROR(invalid_argument, pool.free(block), "double free");
  }
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_F(SteadyState, QuickListsAreCoalescedForALargerRequestBeforeThePoolGrows) {
  std::vector<void*> blocks(8);
  for (void*& each : blocks) each = pool.allocate(page / blocks.size());
  for (void* each : blocks) pool.free(each);
  EXPECT_EQ(pool.allocate(page), blocks.front());
  EXPECT_EQ(pool.stats().reserved_bytes, page);
}

TEST_F(SteadyState, AHugeRequestTakesTheGapThatQuickListBlocksComplete) {
  pool.free(pool.allocate(4 * QuickLists::huge_bytes));
  void* const first = pool.allocate(QuickLists::huge_bytes - 64 * kib);
  void* const second = pool.allocate(64 * kib);
  std::ignore = pool.allocate(mib);
  pool.free(first);
  pool.free(second);
  EXPECT_EQ(pool.allocate(QuickLists::huge_bytes), first);
}

TEST_F(SteadyState, ALargeBlockThatCoalescesLateDoesNotWaitForLaterSmallFrees) {
  const Stream first{device};
  const Stream second{device};
  void* const large = pool.allocate(64 * mib, first);
  // More than the quick lists hold, so the large block's neighbour reaches the stream's list before it.
  std::vector<void*> small(20);
  for (void*& each : small) each = pool.allocate(64 * kib, first);
  ASSERT_EQ(small.front(), offset(large, 64 * mib));

  std::promise<void> large_is_idle;
  sim::Hold early{first};
  pool.free(large, first);
  first.call([&] { large_is_idle.set_value(); });
  sim::Hold late{first};
  for (void* each : small) pool.free(each, first);
  early.release();
  large_is_idle.get_future().wait();

  EXPECT_EQ(pool.allocate(64 * mib, second), large);
  pool.validate();
  late.release();
  first.synchronize();
}

TEST_F(SteadyState, WatchingOneThreadsSmallBlocksDoesNotRaiseThePeak) {
  std::vector<void*> blocks(8);
  const auto cycle = [&] {
    for (void*& each : blocks) each = pool.allocate(kib);
    for (void* each : blocks) pool.free(each);
  };
  cycle();
  // From here the cache serves every call, so the thread never reports the peak that it sets.
  pool.reset_peaks();
  std::atomic<bool> done{};
  std::thread watcher{[&] {
    for (int look = 0; look < 200'000; ++look) std::ignore = pool.stats();
    done = true;
  }};
  do {
    cycle();
  } while (!done);
  watcher.join();
  EXPECT_EQ(pool.stats().peak_in_use_bytes, blocks.size() * kib);
}

TEST_F(SteadyState, CountersAndThePeakStayExactWhileAnotherThreadLooksAndCollects) {
  std::atomic<bool> invited{};
  std::atomic<bool> done{};
  std::thread visitor{[&] {
    for (invited.wait(false); !done; invited.wait(false)) {
      pool.collect();
      pool.validate();
      invited = false;
      if (done) break;
    }
  }};
  Random random{first_seed()};
  std::vector<std::pair<void*, std::size_t>> live(64);
  std::size_t in_use = 0;
  std::size_t peak = 0;
  for (int step = 1; step <= 200'000; ++step) {
    auto& [block, bytes] = live[random.below(live.size())];
    pool.free(block);
    in_use -= bytes;
    bytes = round_up(random.size(21, 12), 256);
    block = pool.allocate(bytes);
    peak = std::max(peak, in_use += bytes);
    // Far enough apart for the lock's bias to return.
    if (step % 25'000 == 0 && !invited.exchange(true)) invited.notify_one();
  }
  done = true;
  invited = true;
  invited.notify_one();
  visitor.join();
  const PoolStats stats = pool.stats();
  EXPECT_EQ(stats.in_use_bytes, in_use);
  EXPECT_EQ(stats.in_use_blocks, live.size());
  EXPECT_EQ(stats.peak_in_use_bytes, peak);
}

TEST_F(SteadyState, AShareThatIsOnlyEverDrainedDoesNotOverflowItsBitsForBlocks) {
  detail::Usage usage;
  detail::ThreadUsage share;
  constexpr std::int64_t blocks = 5'000'000;
  for (std::int64_t index = 0; index < blocks; ++index) {
    share.subtract(detail::ThreadUsage::weigh(256, 1));
    if (index % 128 == 0) usage.absorb_blocks(share);
  }
  usage.absorb(share);
  EXPECT_EQ(usage.blocks, -blocks);
  EXPECT_EQ(usage.bytes, -256 * blocks);
}

}  // namespace
}  // namespace forebay::test
