// What only a simulated device can show: driver calls, and their failure.
#include <algorithm>
#include <vector>

#include "support/streams.hpp"

namespace forebay::test {
namespace {

class SimWorkspace : public testing::Test {
 public:
  Device device = sim::add_device({.strict = true});
  Stream stream{device};
  Workspace scratch{stream, {.device_bytes = 64 * kib, .host_bytes = 64 * kib}};
};

TEST_F(SimWorkspace, ACycleWithNoCopyMakesNoDriverCallOnABusyStream) {
  static_cast<void>(stream.native_handle());
  const Stall stall{stream};
  const std::uint64_t before = sim::driver_calls(device);
  for (int cycle = 0; cycle < 100; ++cycle) {
    const auto scope = scratch.open();
    EXPECT_NE(scratch.allocate_device(1000), nullptr);
    const Array<float> array{{10, 10}};
    array.write_host()(1, 1) = 1;
    EXPECT_NE(array.overwrite_device().data(), nullptr);
  }
  EXPECT_EQ(sim::driver_calls(device), before);
}

TEST_F(SimWorkspace, ClosingAndOpeningAfterACopyMakesNoDriverCall) {
  const Stall stall{stream};
  auto scope = scratch.open();
  const Array<int> array{{2}, {1, 2}, scratch, {.upload = true}};
  const std::uint64_t before = sim::driver_calls(device);
  scope.close();
  const auto next = scratch.open();
  EXPECT_EQ(sim::driver_calls(device), before);
}

TEST_F(SimWorkspace, TheHostArenaStaysWhereItIsOnceItsCopiesAreKnownToBeDone) {
  static_cast<void>(stream.native_handle());
  const int* first = nullptr;
  for (int cycle = 0; cycle < 3; ++cycle) {
    const auto scope = scratch.open();
    const Array<int> array{{1}, {cycle}};
    const ArrayView<int> view = array.write_device();
    stream.launch([view] { view(0) += 10; }, {}, {{view.data(), sizeof(int)}});
    EXPECT_EQ(array.at(0), cycle + 10);
    if (cycle == 0) first = array.read_host().data();
    EXPECT_EQ(array.read_host().data(), first);
  }
}

TEST_F(SimWorkspace, AHostReadReportsWhatTheKernelThrew) {
  const Array<int> array{{1}, scratch};
  static_cast<void>(array.write_device());
  stream.call([] { throw std::runtime_error{"diverged"}; });
  EXPECT_ERROR(callback, array.at(0), "diverged");
  EXPECT_EQ(array.at(0), 0);
}

TEST_F(SimWorkspace, AnArrayIsNotCopiedDuringACapture) {
  const Array<int> array{{1}, {4}, scratch};
  {
    const GraphMemory memory;
    const CaptureScope capture{stream, memory};
    EXPECT_ERROR(invalid_state, array.read_device(), "before the capture");
  }
  static_cast<void>(array.write_device());
  EXPECT_EQ(array.at(0), 4);
}

TEST(WorkspaceLifetime, AScopeAndAnArrayKeepTheirWorkspaceAlive) {
  const Pool pool{Device{"sim"}};
  std::optional<Array<int>> array;
  {
    const auto scope = Workspace{Stream{pool.device()}, {.device_bytes = 256, .device_pool = pool}}.open();
    array = Array<int>{{1}, {4}};
    EXPECT_EQ(array->at(0), 4);
  }
  EXPECT_ERROR(invalid_state, array->at(0), "workspace \"#");
  array.reset();
  EXPECT_TRUE(lost_nothing(pool));
}

/// Runs an action again if the driver fails it.
void persist(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error&) {
    action();
  }
}

TEST(WorkspaceFailure, WhicheverDriverCallFailsNothingIsLost) {
  const Device device = sim::add_device();
  const Stream stream{device};
  for (std::uint64_t failing = 1, calls = 2; failing < calls; ++failing) {
    SCOPED_TRACE(failing);
    const Pool pool{device, {.strategy = Strategy::exact}};
    const Pool pinned{device, {.strategy = Strategy::exact, .memory = MemoryKind::pinned}};
    {
      const Workspace scratch{
          stream, {.device_bytes = 128, .host_bytes = 128, .device_pool = pool, .host_pool = pinned}};
      const std::uint64_t before = sim::driver_calls(device);
      sim::fail_call(device, failing);
      for (int cycle = 0; cycle < 3; ++cycle) {
        std::optional<Workspace::Scope> scope;
        std::optional<Array<int>> array;
        persist([&] { scope.emplace(scratch.open()); });
        persist([&] { array = Array<int>{{100}, std::vector<int>(100, cycle)}; });
        persist([&] { fill(array->write_device().data(), 0, sizeof(int), stream); });
        persist([&] { array->move_to(pool, {.host_pool = pinned}); });
        scope.reset();
        persist([&] { static_cast<void>(array->device_shape()); });
        persist([&] { EXPECT_EQ(array->at(0) + array->at(99), cycle); });
      }
      sim::fail_call(device, 0);
      calls = std::max(calls, sim::driver_calls(device) - before + 1);
    }
    ASSERT_TRUE(lost_nothing(pool));
    ASSERT_TRUE(lost_nothing(pinned));
  }
}

}  // namespace
}  // namespace forebay::test
