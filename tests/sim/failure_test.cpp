#include <forebay/forebay.h>

#include <string>

#include "support/model.hpp"

namespace forebay::test {
namespace {

struct Scenario {
  const char* name;
  sim::DeviceOptions device;
  Model::Settings model;
  std::size_t device_bytes = 256 * mib;
};

const Scenario scenarios[] = {
    {"pages", {}, {.pool = {}, .max_size_bits = 18}},
    {"moving_pages", {}, {.pool = {.limit = 6 * mib}, .min_size_bits = 19}},
    {"mixed_handles",
     {},
     {.pool = {}, .min_size_bits = 22, .max_size_bits = 28, .grows_a_temporary = true},
     80 * gib},
    {"changing_limit",
     {},
     {.pool = {}, .min_size_bits = 22, .max_size_bits = 28, .grows_a_temporary = true, .changes_limit = true},
     80 * gib},
    {"segments",
     {.virtual_memory = false},
     {.pool = {.limit = 6 * mib}, .min_size_bits = 12, .max_size_bits = 21}},
    {"exact",
     {},
     {.pool = {.limit = mib, .strategy = Strategy::exact}, .min_size_bits = 16, .max_size_bits = 19}},
    {"pinned", {}, {.pool = {.memory = MemoryKind::pinned, .pending_limit = 64 * kib}, .max_size_bits = 18}},
    {"eager_release", {}, {.pool = {.initial = page, .release_threshold = 0}, .max_size_bits = 18}},
};

using DriverFailure = testing::TestWithParam<Scenario>;
INSTANTIATE_TEST_SUITE_P(, DriverFailure, testing::ValuesIn(scenarios),
                         [](const auto& scenario) { return scenario.param.name; });

TEST_P(DriverFailure, AtEveryCallInTurnLosesNothing) {
  sim::DeviceOptions options = GetParam().device;
  const std::size_t device_bytes = GetParam().device_bytes;
  options.memory = device_bytes;
  const Device device = sim::add_device(options);
  Model::Settings settings = GetParam().model;
  settings.driver_may_fail = true;

  // A large block takes dozens of calls that are alike, so there only a sample fails.
  const std::uint64_t stride = settings.grows_a_temporary ? 151 : 1;
  const int steps = settings.grows_a_temporary ? 120 : 50;
  std::uint64_t moved_bytes = 0;
  // Whether pages move depends on how far the streams have come, so that may take further seeds.
  const auto seeds = [&] {
    return seed_count(1) + (settings.grows_a_temporary && moved_bytes == 0 ? 20 : 0);
  };
  for (std::uint64_t seed = first_seed(); seed < first_seed() + seeds(); ++seed) {
    bool reached = true;
    for (std::uint64_t call = 1; reached && !HasFailure(); call += stride) {
      SCOPED_TRACE("FOREBAY_TEST_SEED=" + std::to_string(seed) + ", failing call " + std::to_string(call));
      const std::uint64_t before = sim::driver_calls(device);
      sim::fail_call(device, call);
      moved_bytes += Model{device, settings, seed}.run(steps).moved_bytes;
      reached = sim::driver_calls(device) - before >= call;
      sim::fail_call(device, 0);
      EXPECT_EQ(device.memory_info().free_bytes, device_bytes);
      EXPECT_TRUE(reached || call > 50) << "too few calls were made for this to show much";
    }
  }
  EXPECT_TRUE(moved_bytes != 0 || !settings.grows_a_temporary) << "no failure met a move";
}

TEST(DriverErrors, NameTheCallAndHappenOnce) {
  const Device device = sim::add_device();
  const Stream stream{device};
  sim::fail_call(device, 2);
  stream.call([] {});
  EXPECT_ERROR(driver, stream.call([] {}), "call", "sim");
  stream.synchronize();

  EXPECT_EQ(forebay_sim_fail_call(device.name().c_str(), 1), FOREBAY_OK);
  forebay_stream* created = nullptr;
  EXPECT_EQ(forebay_stream_create(device.name().c_str(), &created), FOREBAY_ERROR_DRIVER);
}

TEST(DriverErrors, CanBeCancelledAndAreOnlyForSimulatedDevices) {
  const Device device = sim::add_device();
  sim::fail_call(device, 1);
  sim::fail_call(device, 0);
  EXPECT_NO_THROW(Stream{device});
  EXPECT_ERROR(invalid_argument, sim::fail_call(Device{"host"}, 1), "host");
  EXPECT_ERROR(invalid_argument, sim::Hold{Device{"host"}.default_stream()});
}

TEST(DriverErrors, WhilePagesMoveLoseNoPageAndNoData) {
  const Device device = sim::add_device({.memory = 6 * page});
  const Stream stream = device.default_stream();
  bool reached = true;
  for (std::uint64_t call = 1; reached; ++call) {
    SCOPED_TRACE("failing call " + std::to_string(call));
    const Pool pool{device};
    void* blocks[6];
    for (void*& block : blocks) block = pool.allocate(page);
    for (std::uint8_t index = 0; index < 6; ++index) fill(blocks[index], index, 100);
    for (const int index : {0, 2, 4}) pool.free(blocks[index]);

    const std::uint64_t before = sim::driver_calls(device);
    sim::fail_call(device, call);
    void* large = nullptr;
    const bool failed = fails_with(ErrorCode::driver, [&] { large = pool.allocate(3 * page); });
    reached = sim::driver_calls(device) - before >= call;
    sim::fail_call(device, 0);
    pool.validate();
    if (failed) large = pool.allocate(3 * page);

    ASSERT_NE(large, nullptr);
    for (std::size_t each = 0; each < 3; ++each) fill(offset(large, each * page), 9, 100);
    for (std::uint8_t index = 1; index < 6; index += 2) EXPECT_TRUE(holds(blocks[index], 100, index, stream));
    EXPECT_EQ(pool.stats().reserved_bytes, 6 * page);
  }
}

}  // namespace
}  // namespace forebay::test
