// On a device of a data centre's size, handles have many sizes and move before the pool grows.
#include <string>

#include "support/model.hpp"

namespace forebay::test {
namespace {

struct LargeScenario {
  const char* name;
  sim::DeviceOptions device;
  PoolOptions pool;
  bool changes_limit = false;
};

const LargeScenario large_scenarios[] = {
    {"no_limit", {.memory = 80 * gib}, {}},
    {"strict", {.memory = 80 * gib, .strict = true}, {}},
    {"limit", {.memory = 80 * gib}, {.limit = 4 * gib}},
    {"changing_limit", {.memory = 80 * gib}, {}, true},
    {"little_idle", {.memory = 80 * gib}, {.release_threshold = gib, .pending_limit = 256 * mib}},
};

using LargeDevice = testing::TestWithParam<LargeScenario>;
INSTANTIATE_TEST_SUITE_P(, LargeDevice, testing::ValuesIn(large_scenarios),
                         [](const auto& scenario) { return scenario.param.name; });

TEST_P(LargeDevice, RandomCallsMatchTheModelWhileHandlesMove) {
  const Device device = sim::add_device(GetParam().device);
  const Model::Settings settings{.pool = GetParam().pool,
                                 .min_size_bits = 14,
                                 .max_size_bits = 28,
                                 .grows_a_temporary = true,
                                 .changes_limit = GetParam().changes_limit};
  std::uint64_t moved_bytes = 0;
  for (std::uint64_t seed = first_seed(); seed < first_seed() + seed_count(3) && !HasFailure(); ++seed) {
    SCOPED_TRACE("FOREBAY_TEST_SEED=" + std::to_string(seed));
    moved_bytes += Model{device, settings, seed}.run(400).moved_bytes;
    EXPECT_EQ(device.memory_info().free_bytes, device.memory_info().total_bytes);
  }
  EXPECT_GT(moved_bytes, 0U);
}

TEST(LargeHandles, ThatMoveWhileTheDriverFailsLoseNoMemoryAndNoData) {
  // No multiple of a page or of a handle, so a gap has handles of several sizes and shares its ends.
  constexpr std::size_t bytes = 151 * mib;
  const Device device = sim::add_device({.memory = 80 * gib});
  const Stream stream = device.default_stream();
  bool reached = true;
  for (std::uint64_t call = 1; reached && !HasFailure(); ++call) {
    SCOPED_TRACE("failing call " + std::to_string(call));
    const Pool pool{device};
    void* blocks[6];
    for (void*& block : blocks) block = pool.allocate(bytes);
    ASSERT_LT(pool.page_stats().handles_created, pool.stats().reserved_bytes / page / 2);
    for (std::uint8_t index = 0; index < 6; ++index)
      Probes::fill_windows(blocks[index], bytes, index, stream);
    for (const int index : {0, 2, 4}) pool.free(blocks[index]);
    stream.synchronize();

    const std::uint64_t before = sim::driver_calls(device);
    sim::fail_call(device, call);
    void* large = nullptr;
    const bool failed = fails_with(ErrorCode::driver, [&] { large = pool.allocate(2 * bytes); });
    reached = sim::driver_calls(device) - before >= call;
    sim::fail_call(device, 0);
    pool.validate();
    if (failed) large = pool.allocate(2 * bytes);
    EXPECT_TRUE(reached || pool.page_stats().moved_bytes >= bytes) << "with no failure, it must move";

    Probes probes;
    Probes::fill_windows(large, 2 * bytes, 9, stream);
    probes.expect(large, 2 * bytes, 9, stream);
    for (std::uint8_t index = 1; index < 6; index += 2) probes.expect(blocks[index], bytes, index, stream);
    stream.synchronize();
    EXPECT_TRUE(probes.verify());
    for (void* block : {large, blocks[1], blocks[3], blocks[5]}) pool.free(block);
    EXPECT_TRUE(lost_nothing(pool));
    EXPECT_EQ(device.memory_info().free_bytes, device.memory_info().total_bytes);
  }
}

}  // namespace
}  // namespace forebay::test
