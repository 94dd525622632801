// Opening the driver, its failures, and the end of the process.
#include <forebay/forebay.h>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <optional>

#include "cuda/fixture.hpp"

namespace forebay::test {
namespace {

BackendStatus cuda_status() {
  const std::vector<BackendStatus> all = backends();
  return *std::find_if(all.begin(), all.end(), [](const BackendStatus& each) { return each.name == "cuda"; });
}

void expect_no_driver(Words reason) {
  EXPECT_EQ(cuda_status().state, BackendStatus::State::no_driver);
  EXPECT_TRUE(mentions(cuda_status().reason, reason));
  EXPECT_TRUE(fails_with(ErrorCode::unavailable, [] { Device{"cuda:0"}; }, reason));
}

TEST(CudaDriver, HostAndSimLeaveItUnopened) {
  for (const char* name : {"host", "sim:0"}) EXPECT_NE(Device{name}.default_pool().allocate(1), nullptr);
  EXPECT_EQ(driver::take_calls(), driver::Calls{});
}

TEST(CudaDriver, ListsDevicesWithoutCreatingTheirContexts) {
  EXPECT_EQ(cuda_status().state, BackendStatus::State::present);
  EXPECT_EQ(cuda_status().devices, 2U);
  EXPECT_EQ(Device{}.name(), "cuda:0");
  EXPECT_EQ(Device{"cuda:1"}.description(), "CUDA stand-in 1");
  EXPECT_EQ(driver::context_references(0), 0);

  EXPECT_NE(Device{"cuda:0"}.default_pool().allocate(1), nullptr);
  EXPECT_EQ(driver::context_references(0), 1);
  EXPECT_EQ(driver::context_references(1), 0);
}

TEST(CudaDriver, SaysWhenThereIsNoDevice) {
  driver::settings().init_result = CUDA_ERROR_NO_DEVICE;
  expect_no_driver({"cuInit", "CUDA_ERROR_NO_DEVICE (100)", "CUDA_VISIBLE_DEVICES"});
}

TEST(CudaDriver, SaysWhenItIsTooOld) {
  driver::settings().driver_version = 11080;
  expect_no_driver({"cuStreamGetId", "12000", "update"});
}

TEST(CudaDriver, SaysWhichFunctionItLacks) {
  driver::settings().missing_symbol = "cuMemMap";
  expect_no_driver({"cuMemMap", "update"});
}

TEST(CudaDriver, OfVersion12IsEnough) {
  driver::settings().driver_version = 12000;
  EXPECT_EQ(cuda_status().state, BackendStatus::State::present);
}

TEST_F(Cuda, TheThreadKeepsItsOwnContextAndCaptureMode) {
  const InContext theirs{1};
  CUcontext before = nullptr;
  CUcontext after = nullptr;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
  cuCtxGetCurrent(&before);
  cuThreadExchangeStreamCaptureMode(&mode);

  EXPECT_TRUE(holds(allocate_filled(pool, kib, 1, stream), kib, 1, stream));
  driver::fail_call("cuStreamSynchronize", CUDA_ERROR_UNKNOWN);
  EXPECT_ERROR(driver, stream.synchronize());

  cuCtxGetCurrent(&after);
  cuThreadExchangeStreamCaptureMode(&mode);
  EXPECT_EQ(after, before);
  EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

TEST_F(Cuda, AnErrorHasTheCallsNameAndTheDriversCodeAndText) {
  driver::fail_call("cuStreamCreate", CUDA_ERROR_UNKNOWN);
  EXPECT_ERROR(driver, Stream{device}, "cuda:0", "cuStreamCreate", "CUDA_ERROR_UNKNOWN (999)",
               "unknown error");
  driver::fail_call("cuMemGetInfo", CUDA_ERROR_OPERATING_SYSTEM);
  EXPECT_EQ(forebay_device_memory_info("cuda:0", nullptr, nullptr), FOREBAY_ERROR_DRIVER);
  EXPECT_TRUE(mentions(forebay_last_error(), {"cuMemGetInfo", "(304)"}));
}

// Touches each kind of call: growth, a change of stream, moved pages, staged copies and a callback.
void work_through(const Pool& pool, const Stream& stream, const Stream& other, std::vector<void*>& live,
                  std::vector<char>& host) {
  for (int i = 0; i < 3; ++i) live.push_back(pool.allocate(page, stream));
  fill(live[0], 1, kib, stream);
  stream.call([] {});
  copy(host.data(), live[0], host.size(), stream);
  for (void** block : {&live[0], &live[2]}) {
    pool.free(*block, stream);
    *block = nullptr;
  }
  live.push_back(pool.allocate(2 * page, other));
  copy(live.back(), host.data(), host.size(), stream);
  stream.synchronize();
  pool.collect();
}

TEST_F(Cuda, AFailureOfAnyOneCallLosesNothing) {
  bool failed = true;
  std::size_t n = 0;
  while (failed) {
    SCOPED_TRACE(++n);
    const Pool tight{device, {.limit = 3 * page}};
    std::vector<void*> live;
    std::vector<char> host(kib);
    driver::fail_call("", n % 2 == 0 ? CUDA_ERROR_UNKNOWN : CUDA_ERROR_OUT_OF_MEMORY, n);
    try {
      work_through(tight, stream, other, live, host);
    } catch (const Error& error) {
      EXPECT_TRUE(error.code() == ErrorCode::driver || error.code() == ErrorCode::out_of_memory)
          << error.what();
    }
    failed = driver::fail_call("", CUDA_SUCCESS, 0);
    device.synchronize();
    for (void* block : live) tight.free(block, stream);
    ASSERT_TRUE(lost_nothing(tight));
    ASSERT_EQ(driver::device_bytes_used(0), 0U);
  }
  EXPECT_GT(n, 30U);
}

TEST_F(Cuda, AStickyErrorEndsOneDeviceAndIsRepeatedWithoutTheDriver) {
  const auto held = std::make_shared<int>();
  const driver::Kernel faulting{cuda_stream(stream)};
  void* block = pool.allocate(mib, stream);
  stream.call([held] { ADD_FAILURE() << "a function ran after the work before it had failed"; });
  const Event event = stream.record();
  driver::kill_device(0, CUDA_ERROR_ILLEGAL_ADDRESS);

  EXPECT_ERROR(driver, stream.synchronize(), "CUDA_ERROR_ILLEGAL_ADDRESS (700)", "restarts");
  EXPECT_TRUE(eventually([&] { return held.use_count() == 1; }));
  driver::take_calls();
  EXPECT_ERROR(driver, event.done(), "CUDA_ERROR_ILLEGAL_ADDRESS");
  EXPECT_ERROR(driver, pool.allocate(gib, other), "CUDA_ERROR_ILLEGAL_ADDRESS");
  pool.free(block, stream);
  EXPECT_TRUE(lost_nothing(pool));
  EXPECT_EQ(driver::take_calls(), driver::Calls{});

  const Device second{"cuda:1"};
  const Stream there{second};
  EXPECT_TRUE(holds(allocate_filled(second.default_pool(), kib, 1, there), kib, 1, there));
}

TEST_F(Cuda, AnotherDevicesPoolOutlivesAStickyError) {
  const Pool host_pool{Device{"host"}};
  const driver::Kernel faulting{cuda_stream(stream)};
  host_pool.free(host_pool.allocate(8 * mib, stream), stream);
  driver::kill_device(0, CUDA_ERROR_ILLEGAL_ADDRESS);
  host_pool.free(host_pool.allocate(8 * mib));
  EXPECT_TRUE(lost_nothing(host_pool));
}

TEST_F(Cuda, ADriverThatHasShutDownTakesFreesAndRefusesWork) {
  CUstream native = new_native_stream();
  void* block = allocate_filled(pool, mib, 1, stream);
  stream.synchronize();
  driver::shut_down();
  pool.free(block, borrow_cuda_stream(device, native));
  EXPECT_TRUE(lost_nothing(pool));
  EXPECT_ERROR(invalid_state, pool.allocate(mib, stream), "exits");
}

struct Leftovers {
  Device device{"cuda:0"};
  Stream stream{device};
  Pool pool{device};
  Event event = stream.record();
  void* block = pool.allocate(mib, stream);
};

TEST(CudaDriver, IsNotCalledByStaticDestructorsThatRunAfterItsExit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto leave = [] {
    static std::optional<Leftovers> leftovers;
    std::atexit([] {
      leftovers->pool.free(leftovers->block,
                           borrow_cuda_stream(leftovers->device, cuda_stream(leftovers->stream)));
    });
    leftovers.emplace();
    const driver::Kernel never_ends{cuda_stream(leftovers->stream)};
    leftovers->stream.call([] {});
    std::exit(0);
  };
  EXPECT_EXIT(leave(), testing::ExitedWithCode(0), "");
}

TEST(CudaDriver, MayForkAsItStarts) {
  bool forked = false;
  driver::settings().during_init = [&] {
    EXPECT_EXIT(std::_Exit(0), testing::ExitedWithCode(0), "");
    forked = true;
  };
  EXPECT_NE(Device{"cuda:0"}.default_pool().allocate(1), nullptr);
  EXPECT_TRUE(forked);
}

TEST(CudaDriver, WhileItStartsOtherDevicesWorkAndAForkedChildIsRefusedIt) {
  std::promise<void> entered;
  std::promise<void> forked;
  driver::settings().during_init = [&] {
    entered.set_value();
    forked.get_future().wait();
  };
  auto opened = std::async(std::launch::async, [] { return Device{"cuda:0"}; });
  entered.get_future().wait();
  EXPECT_NE(Device{"host"}.default_pool().allocate(1), nullptr);
  const auto child = [] {
    std::_Exit(fails_with(ErrorCode::unavailable, [] { Device{"cuda:0"}; }, {"forked", "exec"}) ? 0 : 1);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
  forked.set_value();
  EXPECT_NE(opened.get().default_pool().allocate(1), nullptr);
}

TEST(CudaDriver, IsNotCalledInAForkedChild) {
  std::optional<Leftovers> inherited{std::in_place};
  const auto child = [&] {
    const bool refused =
        fails_with(ErrorCode::invalid_state, [&] { (void)inherited->pool.allocate(mib); }, {"fork"}) &&
        fails_with(ErrorCode::invalid_state, [&] { (void)inherited->device.memory_info(); }, {"fork"});
    inherited->pool.free(inherited->block, inherited->stream);
    inherited.reset();
    std::_Exit(refused ? 0 : 1);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace forebay::test
