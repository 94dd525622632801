#include <vector>

#include "support/streams.hpp"

namespace forebay::test {
namespace {

struct Shape {
  const char* name;
  bool virtual_memory;
  Strategy strategy;
};

class FullDevice : public testing::TestWithParam<Shape> {
 public:
  [[nodiscard]] static Device device_of(std::size_t bytes) {
    return sim::add_device({.memory = bytes, .virtual_memory = GetParam().virtual_memory});
  }
  [[nodiscard]] static Pool pool_on(const Device& on) { return Pool{on, {.strategy = GetParam().strategy}}; }

  Device device = device_of(gib);
  Stream stream{device};
  Pool pool = pool_on(device);
};
INSTANTIATE_TEST_SUITE_P(, FullDevice,
                         testing::Values(Shape{"pages", true, Strategy::heap},
                                         Shape{"segments", false, Strategy::heap},
                                         Shape{"exact", true, Strategy::exact}),
                         [](const auto& shape) { return shape.param.name; });

TEST_P(FullDevice, GrowthNeverOvershootsIntoFailure) {
  const Pool large = pool_on(device_of(parse_size("32GB")));
  void* first = large.allocate(8 * gib);
  void* second = large.allocate(8 * gib);
  EXPECT_FALSE(overlap(first, second, 8 * gib));
  EXPECT_EQ(large.stats().reserved_bytes, 16 * gib);
}

TEST_P(FullDevice, EveryByteOfItCanBeAllocated) {
  for (std::size_t bytes = gib / 2; bytes >= page; bytes /= 2) (void)pool.allocate(bytes);
  (void)pool.allocate(page);
  EXPECT_EQ(device.memory_info().free_bytes, 0U);
  try {
    (void)pool.allocate(1);
    FAIL() << "the device gave more than it has";
  } catch (const OutOfMemory& error) {
    EXPECT_FALSE(error.figures().limit_bytes);
    EXPECT_EQ(error.figures().in_use_bytes, gib);
    EXPECT_TRUE(mentions(error.what(), {device.name(), "1 GiB"}));
  }
}

TEST_P(FullDevice, OnePoolsCacheNeverStarvesAnother) {
  const Pool second = pool_on(device);
  for (const Pool& each : {pool, second, pool, second}) {
    void* block = each.allocate(800 * mib, stream);
    lag(stream);
    each.free(block, stream);
  }
  EXPECT_EQ(pool.stats().reserved_bytes + second.stats().reserved_bytes,
            gib - device.memory_info().free_bytes);
}

TEST_P(FullDevice, AnIdleThreadsCacheInAnotherPoolIsWithinReachBeforeTheHandlerRuns) {
  const Pool second = pool_on(device);
  second.free(second.allocate(100, stream), stream);
  pool.set_out_of_memory_handler([](std::size_t) {
    ADD_FAILURE() << "the handler ran";
    return false;
  });
  on_threads(1, [&](std::size_t) { EXPECT_NE(pool.allocate(gib), nullptr); });
  EXPECT_EQ(second.stats().reserved_bytes, 0U);
}

TEST_P(FullDevice, APoolDroppedBehindAHeldStreamReturnsAndItsMemoryServesTheNextOnceThatWorkEnds) {
  void* block = pool.allocate(800 * mib, stream);
  {
    const Stall stall{stream};
    fill(block, 1, 100, stream);
    pool.free(block, stream);
    pool = pool_on(device);
    EXPECT_LT(device.memory_info().free_bytes, 800 * mib);
  }
  EXPECT_NE(pool.allocate(800 * mib), nullptr);
}

TEST_P(FullDevice, PoolsOnSeveralThreadsWhoseLiveBlocksFitTogetherNeverFail) {
  const Device small = device_of(64 * mib);
  on_threads(4, [&](std::size_t thread) {
    const Pool own = pool_on(small);
    const Lane lane{small, Lane::created_kinds[thread]};
    for (std::size_t round = 0; round < 200; ++round) {
      own.free(own.allocate((round + thread) % 3 == 0 ? 1000 : 16 * mib, lane.stream()), lane.stream());
    }
  });
}

TEST_P(FullDevice, WithManySizesCachedARefusalByTheDriverIsRecoveredFromUnasked) {
  std::vector<void*> blocks;
  for (std::size_t bytes = 100; bytes < 200 * mib; bytes += bytes / 4)
    blocks.push_back(pool.allocate(bytes, stream));
  for (void* block : blocks) pool.free(block, stream);
  ASSERT_LT(device.memory_info().free_bytes, 900 * mib);
  pool.free(pool.allocate(gib));
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_P(FullDevice, CollectGivesAHugeCacheBackForOtherLibrariesAndKeepsLiveBlocks) {
  void* kept = allocate_filled(pool, mib, 7, stream);
  pool.free(pool.allocate(920 * mib, stream), stream);
  EXPECT_LT(device.memory_info().free_bytes, 110 * mib);
  pool.collect();
  EXPECT_GE(device.memory_info().free_bytes, 960 * mib);
  EXPECT_TRUE(holds(kept, mib, 7, stream));
}

TEST_P(FullDevice, TotalFreeReservedAndInUseAgree) {
  void* block = pool.allocate(256 * mib);
  EXPECT_EQ(device.memory_info().total_bytes, gib);
  EXPECT_EQ(device.memory_info().free_bytes, 768 * mib);
  EXPECT_EQ(pool.stats().reserved_bytes, 256 * mib);
  EXPECT_EQ(pool.stats().in_use_bytes, 256 * mib);
  pool.free(block);
  EXPECT_EQ(device.memory_info().free_bytes, 768 * mib) << "what a pool caches is not free";
  pool = pool_on(device);
  EXPECT_EQ(device.memory_info().free_bytes, gib);
}

TEST_P(FullDevice, PinnedMemoryTakesNoneOfIt) {
  const Pool pinned{device, {.strategy = GetParam().strategy, .memory = MemoryKind::pinned}};
  (void)pinned.allocate(16 * mib);
  EXPECT_EQ(device.memory_info().free_bytes, gib);
}

TEST_P(FullDevice, InitialBytesThatItLacksAreOutOfMemoryAndNothingIsKept) {
  EXPECT_ERROR(out_of_memory, (Pool{device, {.strategy = GetParam().strategy, .initial = 2 * gib}}));
  EXPECT_EQ(device.memory_info().free_bytes, gib);
}

TEST_P(FullDevice, ByDefaultAStalledConsumerTakesAFractionOfIt) {
  const Stall stall{stream};
  for (int item = 0; item < 2000; ++item) pool.free(pool.allocate(mib), stream);
  EXPECT_LE(pool.stats().reserved_bytes, 160 * mib);
}

TEST_P(FullDevice, TheHostWaitsForWhicheverStreamFinishesFirst) {
  const Stream late{device};
  const std::vector<void*> on_held{pool.allocate(256 * mib, stream), pool.allocate(256 * mib, stream)};
  void* on_late = pool.allocate(512 * mib, late);
  const Stall stall{stream};
  for (void* block : on_held) pool.free(block, stream);
  lag(late);
  pool.free(on_late, late);
  EXPECT_NE(pool_on(device).allocate(512 * mib), nullptr);
}

TEST_P(FullDevice, AWarmLoopReachesTheDriverByNoPath) {
  const auto loop = [&] {
    for (int round = 0; round < 100; ++round) {
      for (const std::size_t bytes : small_and_large) pool.free(pool.allocate(bytes, stream), stream);
    }
  };
  (void)stream.native_handle();
  loop();
  const std::uint64_t warm = sim::driver_calls(device);
  loop();
  EXPECT_EQ(sim::driver_calls(device), warm);
}

}  // namespace
}  // namespace forebay::test
