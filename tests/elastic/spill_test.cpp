#include <forebay/forebay.h>

#include "elastic/fixture.hpp"
#include "process/child.hpp"

namespace forebay::test {
namespace {

class Spilling : public Conformance {
 public:
  Spilling() { pool = Pool::from_options(device, "limit=8MiB,spill=16MiB"); }

  [[nodiscard]] std::size_t spilled() const { return pool.elastic_stats().spilled_bytes; }
};

INSTANTIATE_TEST_SUITE_P(, Spilling, testing::ValuesIn(paged_targets()), target_name);

TEST_P(Spilling, WhatWouldFailWorksFromTheHostAndIsSaidOnce) {
  void* const resident = allocate_filled(pool, 4 * page, 1, stream);
  const LabelScope label{"logits"};
  testing::internal::CaptureStderr();
  void* const large = allocate_filled(pool, 5 * page, 2, stream);
  void* const small = allocate_filled(pool, 100, 3, stream);
  const std::string said = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(mentions(said, {"10 MiB", "\"logits\"", "spilled"}));
  EXPECT_EQ(said.find("which spilled"), said.rfind("which spilled"));
  EXPECT_EQ(reserved(), 4 * page);
  EXPECT_EQ(spilled(), 6 * page);
  EXPECT_EQ(pool.elastic_stats().spills, 2U);
  copy(resident, large, page, stream);
  EXPECT_TRUE(holds(resident, page, 2, stream));
  EXPECT_TRUE(holds(small, 100, 3, stream));
  free_all({resident, large, small}, stream);
  EXPECT_TRUE(left_nothing(pool));
  EXPECT_EQ(pool.elastic_stats().peak_spilled_bytes, 6 * page);
}

TEST_P(Spilling, ItComesAfterWaitingAndAfterTheHandler) {
  void* const pending = pool.allocate(4 * page, other);
  lag(other);
  pool.free(pending, other);
  void* spare = pool.allocate(4 * page, stream);
  pool.set_out_of_memory_handler([&](std::size_t /*bytes*/) {
    pool.free(spare, stream);
    return std::exchange(spare, nullptr) != nullptr;
  });
  static_cast<void>(pool.allocate(3 * page, stream));
  EXPECT_EQ(spare, nullptr);
  EXPECT_EQ(pool.elastic_stats().spills, 0U);
}

TEST_P(Spilling, WhenRoomReturnsNewBlocksAreOnTheDeviceThoughSpilledPagesHaveSpace) {
  void* const resident = pool.allocate(4 * page, stream);
  void* const first = allocate_filled(pool, 100 * kib, 1, stream);
  pool.free(resident, stream);
  static_cast<void>(pool.allocate(100 * kib, stream));
  EXPECT_EQ(pool.elastic_stats().spills, 1U);
  EXPECT_TRUE(holds(first, 100 * kib, 1, stream));
}

TEST_P(Spilling, PagesGoBackUnaskedOnceTheirWorkIsDone) {
  if (checking()) GTEST_SKIP() << "checked mode delays the free";
  for (const Stream& each : {stream, Stream::affine(device, other.native_handle())}) {
    void* const block = pool.allocate(6 * page, each);
    Stall stall{each};
    fill(block, 1, 6 * page, each);
    pool.free(block, each);
    EXPECT_EQ(spilled(), 6 * page);
    stall.release();
    EXPECT_TRUE(comes_true([&] { return spilled() == 0; }));
  }
}

TEST_P(Spilling, ItIsBoundedAndItsOwnPendingFreesMakeRoom) {
  void* const block = pool.allocate(6 * page, other);
  EXPECT_ERROR(out_of_memory, pool.allocate(5 * page, stream), "12 MiB spilled", "spill=16 MiB");
  lag(other);
  pool.free(block, other);
  pool.free(pool.allocate(8 * page, stream), stream);
  ASSERT_EQ(forebay_pool_set_spill(pool.c_handle(), 0), FOREBAY_OK);
  EXPECT_ERROR(out_of_memory, pool.allocate(5 * page, stream), "limit");
  EXPECT_TRUE(left_nothing(pool));
}

TEST_P(Spilling, AGroupsSpilledBlocksSleepWithIt) {
  const Group group{pool, "wide"};
  void* const near = allocate_filled(group, 3 * page, 1, stream);
  void* const far = allocate_filled(group, 3 * page, 2, stream);
  EXPECT_EQ(spilled(), 3 * page);
  group.sleep();
  EXPECT_EQ(reserved() + spilled(), 0U);
  void* const intruder = pool.allocate(7 * page, stream);
  EXPECT_ERROR(out_of_memory, group.wake(), "spill=16 MiB");
  EXPECT_EQ(reserved(), 0U);
  pool.free(intruder, stream);
  group.wake();
  EXPECT_TRUE(holds(near, 3 * page, 1, stream));
  EXPECT_TRUE(holds(far, 3 * page, 2, stream));
}

TEST(SpillOnSim, ABlockMayBeLargerThanTheDevice) {
  const Device device = sim::add_device({.memory = 2 * page});
  forebay_pool* pool = nullptr;
  ASSERT_EQ(forebay_pool_create(device.name().c_str(), "spill=1GiB", &pool), FOREBAY_OK);
  void* const block = allocate_filled(Pool{pool}, 9 * page, 1, device.default_stream());
  EXPECT_TRUE(holds(block, 9 * page, 1, device.default_stream()));
  std::uint64_t bytes = 0;
  EXPECT_EQ(forebay_pool_stat(pool, "spilled_bytes", &bytes), FOREBAY_OK);
  EXPECT_EQ(bytes, 9 * page);
  EXPECT_EQ(device.memory_info().free_bytes, 2 * page);
  forebay_pool_destroy(pool);
}

TEST(SpillOnSim, ItIsRefusedByNameWhereItCannotWork) {
  EXPECT_ERROR(unsupported, Pool::from_options(open_device("sim_segments"), "spill=1GiB"), "spill",
               "virtual memory");
  EXPECT_ERROR(unsupported, Pool::from_options(Device{"sim:0"}, "spill=1GiB,memory=pinned"), "device memory");
  EXPECT_ERROR(invalid_argument, Pool{Device{"sim:0"}}.set_spill(1), "too small");
  EXPECT_EQ(Pool(Device{"sim:0"}, PoolOptions::parse("spill=1GiB")).spill(), 1U << 30);
}

TEST(SpillOnSim, TheProcessesDefaultLeavesPinnedPoolsAndInitialMemoryAlone) {
  in_new_process("spill=64MiB,sim.memory=4MiB", [] {
    const Device device{"sim:0"};
    EXPECT_EQ(Pool{device}.spill(), 64 * mib);
    EXPECT_EQ(device.default_pool(MemoryKind::pinned).spill(), 0U);
    EXPECT_EQ(Pool::from_options(device, "spill=0").spill(), 0U);
    EXPECT_ERROR(out_of_memory, Pool(device, {.initial = 8 * mib}));
  });
}

}  // namespace
}  // namespace forebay::test
