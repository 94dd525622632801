#include <cstdlib>

#include "opencl/stand_in/controls.hpp"
#include "support/checks.hpp"

// A process finds its devices once, so each of these needs a fresh one, as CTest gives it.
namespace forebay::test {
namespace {

using State = BackendStatus::State;

class Discovery : public testing::Test {
 protected:
  void SetUp() override {
    if (testing::UnitTest::GetInstance()->test_to_run_count() > 1)
      GTEST_SKIP() << "needs a process of its own";
  }
};

BackendStatus status() {
  for (const BackendStatus& each : backends()) {
    if (each.name == "opencl") return each;
  }
  throw std::logic_error{"opencl is not listed"};
}

void expect_no_driver(Words reason) {
  EXPECT_EQ(status().state, State::no_driver);
  EXPECT_TRUE(mentions(status().reason, reason));
  EXPECT_TRUE(fails_with(ErrorCode::unavailable, [] { (void)Device{"opencl:0"}; }, reason));
  EXPECT_NE(Device{"host"}.default_pool().allocate(8), nullptr);
}

TEST_F(Discovery, HostAndSimOpenNoDriver) {
  for (const char* name : {"host", "sim:0"}) {
    const Pool pool{Device{name}};
    pool.free(pool.allocate(100));
  }
  EXPECT_EQ(stand_in::counts().calls, 0U);
}

TEST_F(Discovery, AMissingLoaderIsNamed) {
  setenv("FOREBAY_OPTIONS", "opencl.library=/nonexistent/libOpenCL.so", 1);
  expect_no_driver({"/nonexistent/libOpenCL.so", "install"});
}

TEST_F(Discovery, ALoaderThatLacksAFunctionIsNamed) {
  setenv("FOREBAY_OPTIONS", "opencl.library=libm.so.6", 1);
  expect_no_driver({"libm.so.6", "clGetPlatformIDs", "1.2"});
}

TEST_F(Discovery, NoPlatformSaysToInstallADriver) {
  stand_in::set_platforms({});
  expect_no_driver({"no platform", "install"});
}

TEST_F(Discovery, APlatformWithoutDevicesSaysSo) {
  stand_in::set_platforms({stand_in::PlatformModel{}});
  expect_no_driver({"has a device"});
}

TEST_F(Discovery, EachUnusableDeviceAndPlatformGivesItsReason) {
  stand_in::set_platforms({{.devices = {{.name = "Old", .version = "OpenCL 1.1 x"},
                                        {.name = "Busy", .available = CL_FALSE},
                                        {.name = "Coarse", .alignment_bits = 8 * 8192}}},
                           {.devices = {}, .status = -9999}});
  expect_no_driver({"Old offers OpenCL 1.1", "Busy is not available", "8192", "clGetDeviceIDs", "-9999"});
}

TEST_F(Discovery, UnusableOnesDoNotHideTheRest) {
  stand_in::set_platforms({{.devices = {}, .status = CL_OUT_OF_HOST_MEMORY},
                           {.devices = {{.version = "OpenCL 1.0"}, {.name = " Padded  "}}},
                           {.devices = {{.name = "New", .version = "OpenCL 3.0", .alignment_bits = 8}}}});
  EXPECT_EQ(status().state, State::present);
  EXPECT_EQ(status().devices, 2U);
  EXPECT_EQ(Device{"opencl:0"}.description(), "Padded");
  EXPECT_EQ(Device{"opencl:1"}.abilities().alignment, 256U);
  EXPECT_ERROR(invalid_argument, Device{"opencl:2"});
}

TEST_F(Discovery, OnlyAGpuCanBeTheDefaultDevice) {
  stand_in::set_platforms({{.devices = {{.type = CL_DEVICE_TYPE_CPU}, {.type = CL_DEVICE_TYPE_GPU}}}});
  if (Device{}.name().starts_with("cuda")) GTEST_SKIP() << "a CUDA device comes first";
  EXPECT_EQ(Device{}.name(), "opencl:1");
}

TEST_F(Discovery, NoBufferExceedsTheLargestAllocationOrTheDevice) {
  stand_in::set_platforms({{.devices = {{.memory_bytes = 25 * mib, .largest_buffer = 7 * mib}}}});
  const Device device{"opencl:0"};
  ASSERT_EQ(device.abilities().largest_allocation, 6 * mib);
  const Pool pool{device};
  EXPECT_ERROR(out_of_memory, pool.allocate(6 * mib + 1), "6 MiB");
  for (int i = 0; i < 3; ++i) EXPECT_NE(pool.allocate(6 * mib), nullptr);
  for (int i = 0; i < 7; ++i) EXPECT_NE(pool.allocate(mib), nullptr);
  EXPECT_EQ(device.memory_info().free_bytes, 0U);
  EXPECT_THROW((void)pool.allocate(mib), OutOfMemory);

  const Pool pinned{device, {.memory = MemoryKind::pinned}};
  EXPECT_NE(pinned.allocate(4 * mib), nullptr);
}

TEST_F(Discovery, PoolsAndManagedPagesShareTheMemoryThatTheOptionAllows) {
  setenv("FOREBAY_OPTIONS", "opencl.memory=8MiB", 1);
  const Device device{"opencl:0"};
  const Stream stream{device};
  const Pool pool{device};
  EXPECT_EQ(device.memory_info().total_bytes, 8 * mib);
  const Buffer paged = managed::buffer(6 * mib, "paged", stream);
  fill(paged.data(), 1, paged.bytes(), stream);
  const auto move_in = [&] {
    managed::prefetch(paged.data(), paged.bytes(), device, stream);
    stream.synchronize();
    return device.memory_info().free_bytes;
  };
  EXPECT_EQ(move_in(), 2 * mib);
  void* all = pool.allocate(8 * mib, stream);
  EXPECT_THROW((void)pool.allocate(1, stream), OutOfMemory);
  pool.free(all, stream);
  stream.synchronize();
  EXPECT_EQ(move_in(), 2 * mib);
  EXPECT_TRUE(all_equal(paged.data(), paged.bytes(), 1));

  const Pool pinned{device, {.memory = MemoryKind::pinned}};
  EXPECT_NE(pinned.allocate(16 * mib), nullptr);
}

TEST_F(Discovery, BlocksTakeNoMoreOfASmallDeviceThanTheyNeed) {
  setenv("FOREBAY_OPTIONS", "opencl.memory=8MiB", 1);
  const Device device{"opencl:0"};
  const Pool pool{device};
  const Buffer small = pool.buffer(100, "small");
  const Buffer medium = pool.buffer(100 * kib, "medium");
  const Buffer large = pool.buffer(mib, "large");
  EXPECT_EQ(device.memory_info().free_bytes, 7 * mib - 164 * kib);
}

TEST_F(Discovery, TheOptionMustAllowOnePage) {
  setenv("FOREBAY_OPTIONS", "opencl.memory=1MiB", 1);
  EXPECT_ERROR(invalid_argument, Device{"opencl:0"}, "opencl.memory", "2 MiB");
}

TEST_F(Discovery, AContextThatCannotBeMadeIsTriedAgain) {
  const Device device{"opencl:0"};
  stand_in::fail_call(2, CL_DEVICE_NOT_AVAILABLE);
  EXPECT_ERROR(driver, device.default_stream().synchronize(), "clCreateContext", "-2",
               "CL_DEVICE_NOT_AVAILABLE");
  EXPECT_NO_THROW(device.default_stream().synchronize());
}

// The stand-in aborts the process on a release that follows its exit handler.
TEST_F(Discovery, StaticObjectsMayOutliveTheDriver) {
  static std::vector<Pool> pools;
  static std::vector<Stream> streams;
  static std::vector<Event> events;
  const Stream& stream = streams.emplace_back(Device{"opencl:0"});
  for (const MemoryKind memory : {MemoryKind::device, MemoryKind::pinned}) {
    pools.emplace_back(stream.device(), PoolOptions{.memory = memory});
    pools.back().free(allocate_filled(pools.back(), mib, 1, stream), stream);
  }
  events.push_back(stream.record());
  EXPECT_EQ(stand_in::counts().buffers, 2U);
}

}  // namespace
}  // namespace forebay::test
