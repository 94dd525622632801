#include <forebay/forebay.h>

#include <cstdlib>

#include "process/child.hpp"

namespace forebay::test {
namespace {

TEST(DeviceNames, OneThatIsNotKnownIsRefusedAndNamed) {
  for (const char* name :
       {"abacus", "sim:", "sim:x", "sim:-1", "sim:0:0", "sim:99999999999999999999", "sim:999", "host:1"}) {
    EXPECT_ERROR(invalid_argument, Device{name}, name) << name;
  }
  EXPECT_ERROR(invalid_argument, Device{"abacus"}, "host", "sim");
}

TEST(Environment, ByDefaultThereAreTwoSimulatedDevicesOfSixteenGibibytes) {
  in_new_process("", [] {
    EXPECT_EQ(Device{"sim"}.name(), "sim:0");
    EXPECT_EQ(Device{"sim:1"}.memory_info().total_bytes, 16 * gib);
    EXPECT_ERROR(invalid_argument, Device{"sim:2"});
    EXPECT_EQ(sim::add_device().name(), "sim:2");
  });
}

TEST(Environment, ShapesTheSimulatedDevicesAndChoosesTheDefaultDevice) {
  in_new_process("sim.devices=3,sim.memory=64MiB,sim.strict=on,sim.virtual_memory=off,device=sim:2", [] {
    const Device device;
    EXPECT_EQ(device.name(), "sim:2");
    EXPECT_EQ(device.memory_info().total_bytes, 64 * mib);
    EXPECT_FALSE(device.abilities().host_accessible);
    EXPECT_FALSE(device.abilities().virtual_memory);
    EXPECT_TRUE(sim::add_device({.virtual_memory = true}).abilities().virtual_memory);
    std::size_t total = 0;
    EXPECT_EQ(forebay_device_memory_info(nullptr, &total, nullptr), FOREBAY_OK);
    EXPECT_EQ(total, 64 * mib);
  });
}

TEST(Environment, GivesEveryPoolDefaultsThatItsOwnOptionsOverride) {
  in_new_process("limit=1MiB,strategy=exact,step=4KiB", [] {
    const Device device{"sim:0"};
    for (const Pool& pool : {Pool{device}, device.default_pool()}) {
      (void)pool.allocate(1);
      EXPECT_EQ(pool.stats().reserved_bytes, 4 * kib);
      EXPECT_ERROR(out_of_memory, pool.allocate(mib));
    }
    const Pool own{device, {.limit = 8 * mib}};
    EXPECT_NE(own.allocate(8 * mib), nullptr);
    EXPECT_EQ(own.step(), 4 * kib);
  });
}

TEST(Environment, AMistakeInItIsAnErrorOfTheFirstCallAndCanBePutRight) {
  in_new_process("sim.strct=on", [] {
    EXPECT_ERROR(invalid_argument, Pool{Device{"host"}}, "FOREBAY_OPTIONS", "sim.strct", "sim.strict");
    forebay_pool* pool = nullptr;
    EXPECT_EQ(forebay_pool_create("sim:0", nullptr, &pool), FOREBAY_ERROR_INVALID_ARGUMENT);
    setenv("FOREBAY_OPTIONS", "sim.strict=on", 1);
    EXPECT_FALSE(Device{"sim:0"}.abilities().host_accessible);
  });
  in_new_process("device=abacus", [] { EXPECT_ERROR(invalid_argument, Device{}, "abacus"); });
}

}  // namespace
}  // namespace forebay::test
