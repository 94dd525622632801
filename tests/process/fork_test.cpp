#include <atomic>
#include <cstring>
#include <optional>

#include "process/child.hpp"

namespace forebay::test {
namespace {

class Fork : public testing::Test {
 public:
  void SetUp() override {
    if (sanitized())
      GTEST_SKIP() << "the sanitizers' own locks do not survive the fork of a threaded process";
  }

  Device host{"host"};
  Pool pool{host};
};

void use_host_pool(const Pool& pool) {
  for (const std::size_t bytes : small_and_large) {
    const LabelScope scope{"child"};
    void* block = pool.allocate(bytes);
    std::memset(block, 2, bytes);
    EXPECT_EQ(forebay::find(block).value().label, "child");
    pool.free(block);
  }
  pool.collect();
  pool.validate();
}

TEST_F(Fork, HostPoolsGoOnWorkingInTheChildOnMemoryOfItsOwn) {
  void* block = pool.allocate(1000);
  std::memset(block, 1, 1000);
  in_fork([&] {
    EXPECT_TRUE(all_equal(block, 1000, 1));
    std::memset(block, 2, 1000);
    pool.free(block);
    use_host_pool(pool);
    EXPECT_TRUE(lost_nothing(pool));
    in_fork([&] { use_host_pool(Pool{host}); });
  });
  EXPECT_TRUE(all_equal(block, 1000, 1));
  EXPECT_EQ(pool.stats().in_use_blocks, 1U);
}

TEST_F(Fork, TheChildDoesNotWaitForWorkThatOnlyTheParentWillRun) {
  pool = Pool{host, {.limit = 2 * page}};
  const Stream on_host{host};
  const Stream on_sim{Device{"sim:0"}};
  const sim::Hold host_hold{on_host};
  const sim::Hold sim_hold{on_sim};
  pool.free(pool.allocate(page, on_host), on_host);
  pool.free(pool.allocate(page, on_sim), on_sim);
  in_fork([&] {
    pool.free(pool.allocate(2 * page));
    EXPECT_TRUE(lost_nothing(pool));
  });
}

TEST_F(Fork, AHostPoolCallsNoDriverForTheStreamsOfADeviceLeftBehind) {
  const Device device{"sim:0"};
  const Stream stream{device};
  (void)stream.native_handle();
  void* freed_on_it = pool.allocate(mib);
  void* used_by_it = pool.allocate(mib);
  record_use(used_by_it, stream);
  in_fork([&] {
    const std::uint64_t before = sim::driver_calls(device);
    pool.free(freed_on_it, stream);
    pool.free(used_by_it);
    EXPECT_TRUE(lost_nothing(pool));
    EXPECT_EQ(sim::driver_calls(device), before);
  });
}

TEST_F(Fork, HostStreamsOldAndNewWorkInTheChild) {
  const Stream inherited{host};
  void* block = allocate_filled(pool, 1000, 1, inherited);
  inherited.synchronize();
  in_fork([&] {
    for (const Stream& stream : {inherited, Stream{host}}) {
      fill(block, 2, 1000, stream);
      EXPECT_TRUE(holds(block, 1000, 2, stream));
    }
  });
}

TEST_F(Fork, AnotherDevicesAllocationsAreRefusedInTheChildAndItsFreesDoNothing) {
  const Device device{"sim:0"};
  std::optional<Pool> on_device{std::in_place, device};
  std::optional<Stream> stream{std::in_place, device};
  void* block = allocate_filled(*on_device, 1000, 1, *stream);
  for (const std::size_t bytes : small_and_large)
    on_device->free(on_device->allocate(bytes, *stream), *stream);
  in_fork([&] {
    for (const std::size_t bytes : small_and_large) {
      EXPECT_ERROR(invalid_state, on_device->allocate(bytes, *stream), "fork");
    }
    EXPECT_ERROR(invalid_state, Pool{device}.allocate(1), "fork");
    EXPECT_ERROR(invalid_state, stream->synchronize(), "fork");
    on_device->free(block, *stream);
    on_device.reset();
    stream.reset();
  });
  EXPECT_TRUE(holds(block, 1000, 1, *stream));
  on_device->free(block, *stream);
  EXPECT_TRUE(lost_nothing(*on_device));
}

void keep_busy(const Pool& pool, std::size_t thread, const std::atomic<bool>& stop) {
  const Stream stream = thread % 2 == 0 ? pool.device().default_stream() : Stream{pool.device()};
  for (std::size_t round = 0; !stop; ++round) {
    const LabelScope scope{std::to_string(round % 100)};
    for (const std::size_t bytes : small_and_large)
      pool.free(allocate_filled(pool, bytes, 1, stream), stream);
    if (round % 16 == 0) pool.collect();
    if (round % 16 == 8) (void)Pool{pool.device()}.allocate(100, Stream{pool.device()});
  }
}

TEST_F(Fork, WhileOtherThreadsAllocateAndCollectLeavesNoLockHeld) {
  const Pool on_sim{Device{"sim:0"}};
  std::atomic<bool> stop = false;
  on_threads(5, [&](std::size_t thread) {
    if (thread != 0) return keep_busy(thread == 4 ? on_sim : pool, thread, stop);
    for (int child = 0; child < 40 && !HasFailure(); ++child) {
      in_fork([&] {
        use_host_pool(pool);
        use_host_pool(Pool{host});
      });
    }
    stop = true;
  });
  EXPECT_TRUE(lost_nothing(pool));
}

}  // namespace
}  // namespace forebay::test
