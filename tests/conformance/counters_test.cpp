#include <vector>

#include "support/checked.hpp"
#include "support/fixtures.hpp"
#include "support/streams.hpp"

namespace forebay::test {
namespace {

CONFORMANCE_SUITE(Locks, pool_targets());

TEST_P(Locks, ArrayFiresFourCountersFollowALockedBlockThroughFreeAndCollect) {
  const auto expect_one_block = [&](const char* when) {
    SCOPED_TRACE(when);
    const PoolStats stats = pool.stats();
    EXPECT_EQ(stats.in_use_blocks, 1U);
    EXPECT_EQ(stats.in_use_bytes, 1024U);
    if (is_exact()) {
      EXPECT_EQ(stats.reserved_blocks, 1U);
    }
    if (is_exact() && checking()) return;  // Guards are reserved too.
    EXPECT_EQ(stats.reserved_bytes, is_exact() ? 1024 : page);
  };
  pool.free(pool.allocate(5000));
  EXPECT_TRUE(lost_nothing(pool));
  pool.set_step(1024);
  EXPECT_EQ(pool.step(), 1024U);

  void* block = allocate_filled(pool, 1024, 42, device.default_stream());
  expect_one_block("allocated");
  lock(block);
  expect_one_block("locked");
  pool.free(block);
  pool.collect();
  expect_one_block("freed and collected");
  EXPECT_TRUE(holds(block, 1024, 42, device.default_stream()));
  unlock(block);
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_P(Locks, ALockedBlockOutlivesItsOwnerIsListedAsLockedAndGoesAtTheUnlock) {
  for (const std::size_t bytes : small_and_large) {
    void* block = allocate_filled(pool, bytes, 1, stream);
    lock(offset(block, bytes - 1));
    pool.free(block, stream);
    pool.free(allocate_filled(pool, bytes, 2, stream), stream);
    pool.collect();

    EXPECT_TRUE(holds(block, bytes, 1, stream));
    const std::vector<BlockInfo> listed = pool.blocks();
    ASSERT_EQ(listed.size(), 1U);
    EXPECT_EQ(listed[0].base, block);
    EXPECT_TRUE(listed[0].locked);
    EXPECT_EQ(pool.stats().locked_blocks, 1U);
    EXPECT_EQ(pool.stats().locked_bytes, round_up(bytes, pool.step()));

    unlock(block);
    EXPECT_FALSE(forebay::find(block));
    EXPECT_ERROR(invalid_argument, unlock(block));
    EXPECT_TRUE(lost_nothing(pool));
  }
}

TEST_P(Locks, ALockIsAFlagAndUnlockingDoesNotFree) {
  void* block = pool.allocate(1000, stream);
  unlock(block);
  lock(block);
  lock(block);
  EXPECT_EQ(pool.stats().locked_blocks, 1U);
  unlock(block);
  EXPECT_EQ(pool.stats().locked_blocks, 0U);
  EXPECT_FALSE(forebay::find(block).value().locked);
  pool.free(block, stream);
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_P(Locks, ASecondFreeOfALockedBlockIsRefused) {
  expect_findings({Finding::Kind::double_free});
  for (const std::size_t bytes : small_and_large) {
    void* block = pool.allocate(bytes, stream);
    lock(block);
    pool.free(block, stream);
    EXPECT_ERROR(invalid_argument, pool.free(block, stream));
    unlock(block);
    EXPECT_TRUE(lost_nothing(pool));
  }
}

CONFORMANCE_SUITE(Counters, pool_targets());

TEST_P(Counters, BytesInUseAreTheRequestRoundedToTheStepAndThenTheAlignment) {
  const std::size_t alignment = pool.step();
  if (GetParam().memory == MemoryKind::device) {
    EXPECT_EQ(alignment, device.abilities().alignment);
  }
  for (const std::size_t step : {std::size_t{1}, std::size_t{1000}, 4 * kib, 3 * mib}) {
    pool.set_step(step);
    for (const std::size_t bytes : {std::size_t{1}, std::size_t{1001}, 9 * kib + 1, 40 * kib + 1, mib + 1}) {
      void* block = pool.allocate(bytes, stream);
      EXPECT_EQ(in_use(), round_up(round_up(bytes, step), alignment)) << bytes << " with step " << step;
      pool.free(block, stream);
    }
  }
}

TEST_P(Counters, ABlockKeepsTheSizeThatItHadWhenTheStepChanges) {
  use_pool({.step = 8 * kib});
  const std::vector<void*> blocks{pool.allocate(1, stream), pool.allocate(41 * kib, stream)};
  pool.set_step(mib);
  EXPECT_EQ(in_use(), 56 * kib);
  free_all(blocks, stream);
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_P(Counters, AStepOutOfRangeIsRefusedAndTheOldOneStays) {
  pool.set_step(gib);
  for (const std::size_t step : {std::size_t{0}, gib + 1, SIZE_MAX}) {
    EXPECT_ERROR(invalid_argument, pool.set_step(step), "step");
    EXPECT_ERROR(invalid_argument, use_pool({.step = step}), "step");
  }
  EXPECT_EQ(pool.step(), gib);
}

TEST_P(Counters, FreedMemoryStaysReservedUntilACollect) {
  free_all({pool.allocate(1000, stream), pool.allocate(3 * mib, stream)}, stream);
  stream.synchronize();
  const PoolStats stats = pool.stats();
  EXPECT_EQ(stats.in_use_bytes, 0U);
  EXPECT_EQ(stats.reserved_bytes, stats.peak_reserved_bytes);
  EXPECT_GT(stats.reserved_bytes, 3 * mib);
  EXPECT_GE(stats.reserved_blocks, 2U);
  EXPECT_GT(stats.driver_calls, 0U);
  EXPECT_GT(stats.metadata_bytes, 0U);
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_P(Counters, PeaksAreExactForOneThreadAndStartAgainWhenReset) {
  void* kept = pool.allocate(4 * kib, stream);
  free_all({pool.allocate(8 * kib, stream), pool.allocate(20 * mib, stream)}, stream);
  const std::size_t peak_reserved = reserved();
  pool.collect();
  EXPECT_EQ(pool.stats().peak_in_use_bytes, 20 * mib + 12 * kib);
  EXPECT_EQ(pool.stats().peak_reserved_bytes, peak_reserved);

  pool.reset_peaks();
  EXPECT_EQ(pool.stats().peak_in_use_bytes, 4 * kib);
  EXPECT_EQ(pool.stats().peak_reserved_bytes, reserved());
  free_all({pool.allocate(4 * kib, stream), kept}, stream);
  EXPECT_EQ(pool.stats().peak_in_use_bytes, 8 * kib);
}

TEST_P(Counters, ALargeRequestReservesLittleMoreThanItself) {
  (void)pool.allocate(129 * mib + 512 * kib, stream);
  EXPECT_GE(reserved(), 129 * mib + 512 * kib);
  EXPECT_LE(reserved(), 130 * mib);
}

CONFORMANCE_SUITE(Release, pool_targets());

TEST_P(Release, InitialBytesAreReservedAtOnceAndServeARequest) {
  use_pool({.initial = 16 * mib});
  EXPECT_EQ(reserved(), 16 * mib);
  EXPECT_EQ(in_use(), 0U);
  void* block = pool.allocate(taking(16 * mib, *this), stream);
  EXPECT_EQ(reserved(), 16 * mib);
  pool.free(block, stream);
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_P(Release, InitialBytesOverTheLimitAreRefused) {
  EXPECT_ERROR(invalid_argument, use_pool({.limit = 4 * mib, .initial = 8 * mib}), "initial", "limit");
}

TEST_P(Release, IdleBytesBeyondTheThresholdGoBackOnceTheirStreamIsSynchronised) {
  use_pool({.release_threshold = 40 * mib});
  void* kept = allocate_filled(pool, 1000, 5, stream);
  std::vector<void*> blocks(6);
  for (void*& block : blocks) block = pool.allocate(16 * mib, stream);
  {
    const Stall stall{stream};
    free_all(blocks, stream);
  }
  stream.synchronize();
  EXPECT_LE(reserved() - in_use(), 40 * mib);
  EXPECT_GE(reserved() - in_use(), 16 * mib) << "what is under the threshold stays cached";
  EXPECT_TRUE(holds(kept, 1000, 5, stream));
}

TEST_P(Release, BlocksInAThreadsCacheDoNotPinPagesBeyondTheThreshold) {
  if (is_exact()) GTEST_SKIP() << "it has no thread caches";
  use_pool({.release_threshold = 16 * mib});
  std::vector<void*> blocks(4096);
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    blocks[index] = pool.allocate((1 + index % 8) * 4 * kib, stream);
  }
  // An odd stride visits every block, and leaves the last ones scattered.
  for (std::size_t turn = 0; turn < blocks.size(); ++turn)
    pool.free(blocks[turn * 1571 % blocks.size()], stream);
  stream.synchronize();
  EXPECT_LE(reserved(), 16 * mib);
}

TEST_P(Release, TheMostEagerThresholdEndsWithABoundedNumberOfDriverCalls) {
  use_pool({.release_threshold = 0});
  std::vector<void*> blocks;
  for (std::size_t index = 0; index < 100; ++index) {
    blocks.push_back(pool.allocate(small_and_large[index % 2], stream));
  }
  const std::uint64_t before = pool.stats().driver_calls;
  free_all(blocks, stream);
  stream.synchronize();
  EXPECT_EQ(reserved(), 0U);
  EXPECT_LE(pool.stats().driver_calls - before, 4 * blocks.size());
}

TEST_P(Release, CollectKeepsLiveBlocksAndTheirData) {
  std::vector<void*> blocks;
  for (std::uint8_t index = 0; index < 40; ++index) {
    blocks.push_back(allocate_filled(pool, small_and_large[index % 2], index, stream));
  }
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    if (index % 13 != 0) pool.free(blocks[index], stream);
  }
  pool.collect();
  for (std::size_t index = 0; index < blocks.size(); index += 13) {
    EXPECT_TRUE(holds(blocks[index], small_and_large[index % 2], static_cast<std::uint8_t>(index), stream));
  }
}

TEST_P(Release, CollectWaitsForPendingFrees) {
  for (const std::size_t bytes : small_and_large) {
    Probes probes;
    void* block = allocate_filled(pool, bytes, 6, stream);
    lag(stream);
    probes.expect(block, bytes, 6, stream);
    const Event read = stream.record();
    pool.free(block, stream);
    pool.collect();
    EXPECT_TRUE(read.done());
    EXPECT_EQ(reserved(), 0U);
    read.synchronize();
    EXPECT_TRUE(probes.verify());
  }
}

TEST_P(Release, ADroppedPoolKeepsItsMemoryUntilQueuedWorkHasFinished) {
  for (const bool freed : {true, false}) {
    Probes probes;
    void* block = allocate_filled(pool, mib, 6, stream);
    lag(stream);
    probes.expect(block, mib, 6, stream);
    if (freed) pool.free(block, stream);
    use_pool({});
    pool.free(allocate_filled(pool, mib, 7, other), other);
    device.synchronize();
    EXPECT_TRUE(probes.verify());
  }
}

}  // namespace
}  // namespace forebay::test
