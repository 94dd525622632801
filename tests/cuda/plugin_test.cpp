// The entry points that PyTorch and CuPy call, used as those libraries use them.
#include <random>

#include "cuda/framework.hpp"

namespace forebay::test {
namespace {

CUstream new_stream_of_second_gpu() {
  const InContext second_gpu{1};
  CUstream created = nullptr;
  EXPECT_EQ(cuStreamCreate(&created, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  return created;
}

TEST(CudaPluginStart, NothingOpensTheDriverBeforeTheFirstAllocation) {
  EXPECT_FALSE(forebay_plugin_cuda_is_used(0));
  EXPECT_TRUE(driver::take_calls().empty());
}

TEST_F(CudaPlugin, EveryStreamReusesItsMemoryWithNoDriverCall) {
  for (const std::size_t bytes : small_and_large) {
    const auto take_turns = [&] {
      for (CUstream stream : {CUstream{}, side, other}) drop_tensor(new_tensor(stream, bytes));
    };
    const driver::Kernel running{side};
    take_turns();
    driver::take_calls();
    for (int i = 0; i < 5000; ++i) take_turns();
    EXPECT_EQ(driver::take_calls(), driver::Calls{});
  }
}

TEST_F(CudaPlugin, AFreedBlockIsItsStreamsAtOnceAndOthersOnlyAfterEveryStreamsKernels) {
  void* const block = new_tensor(side);
  const driver::Kernel running{new_native_stream()};
  drop_tensor(block);
  EXPECT_FALSE(is_handed_out(block, other));
  EXPECT_FALSE(is_handed_out(block, nullptr));
  EXPECT_TRUE(is_handed_out(block, side));
}

/// A pool that has grown because no barrier could pass one stream's large free on to the other.
class Backlog : public CudaPlugin {
 public:
  static constexpr std::size_t large = 160 * mib;

  void SetUp() override {
    const driver::Kernel running{new_native_stream()};
    take_turns();
  }
  void take_turns() const {
    for (CUstream stream : {side, other}) drop_tensor(new_tensor(stream, large));
  }
};

TEST_F(Backlog, AFreeThatEndedBeforeAShortageServesItThoughTheDeviceIsBusyAgain) {
  take_turns();
  EXPECT_CU(cuCtxSynchronize());
  const std::size_t reserved = current(framework::reserved_bytes);
  const driver::Kernel running{new_native_stream()};
  new_tensor(new_native_stream(), large);
  EXPECT_EQ(current(framework::reserved_bytes), reserved);
}

TEST_F(Backlog, EarlyBarriersSpareAnUndeclaredCaptureAndEndOnceThePoolStopsGrowing) {
  take_turns();
  Graph graph{side};
  drop_tensor(new_tensor(side));
  graph.end();
  for (int round = 0; round < 200; ++round) take_turns();
  driver::take_calls();
  for (int round = 0; round < 200; ++round) take_turns();
  EXPECT_EQ(driver::take_calls(), driver::Calls{});
}

TEST_F(CudaPlugin, RecordStreamCoversWorkThatIsQueuedAfterIt) {
  void* const block = new_tensor(nullptr);
  record_stream(offset(block, 100), side);
  driver::Kernel running{side};
  drop_tensor(block);
  EXPECT_FALSE(is_handed_out(block, nullptr));
  running.release();
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
}

TEST_F(CudaPlugin, RecordStreamTakesAnotherGpusStreams) {
  drop_tensor(new_tensor(nullptr, 8, 1), 1);
  const InContext second_gpu{1};
  for (CUstream theirs : {new_stream_of_second_gpu(), CUstream{}}) {
    void* const block = new_tensor(side);
    record_stream(block, theirs, 1);
    driver::Kernel running{theirs};
    drop_tensor(block);
    EXPECT_EQ(current(framework::allocated_bytes), 0U);
    EXPECT_FALSE(is_handed_out(block, side));
    running.release();
    EXPECT_EQ(reserved_after_empty_cache(), 0U);
  }
}

TEST_F(CudaPlugin, MemoryOfOtherAllocatorsIsLeftAlone) {
  int foreign = 0;
  void* const direct = Pool{torch().pool()}.allocate(8);
  for (void* each : {static_cast<void*>(&foreign), direct, static_cast<void*>(nullptr)}) {
    EXPECT_FALSE(torch().record_use(each, torch().home_of(side)));
    EXPECT_EQ(torch().free(each, {}), 0U);
  }
  EXPECT_TRUE(find(direct));
}

TEST_F(CudaPlugin, EmptyCacheGivesBackAllThatIsIdle) {
  void* const kept = new_tensor(side);
  drop_tensor(new_tensor(side));
  drop_tensor(new_tensor(nullptr, tensor_bytes, 1), 1);
  torch(1).empty_cache(nullptr);
  EXPECT_EQ(reserved_after_empty_cache(), tensor_bytes);
  EXPECT_EQ(current(framework::allocated_bytes), tensor_bytes);
  EXPECT_EQ(torch().available_bytes(), driver::settings().memory_bytes - tensor_bytes);
  EXPECT_EQ(driver::device_bytes_used(1), 0U);
  drop_tensor(kept);
}

TEST_F(CudaPlugin, RunningOutOfMemoryIsReportedAndThePoolGoesOn) {
  const Pool limited{Device{"cuda:0"}, {.limit = tensor_bytes}};
  ASSERT_TRUE(forebay_plugin_cuda_use(0, limited.c_handle()));
  EXPECT_FALSE(forebay_plugin_cuda_use(0, Device{"cuda:0"}.default_pool().c_handle()));
  void* const block = new_tensor(nullptr);
  EXPECT_EQ(try_tensor(nullptr, mib), nullptr);
  EXPECT_TRUE(forebay_plugin_ran_out_of_memory());
  EXPECT_TRUE(mentions(forebay_plugin_error(), {"a limit of 8 MiB"}));
  EXPECT_EQ(torch().statistics().failures, 1);
  drop_tensor(block);
  drop_tensor(new_tensor(side));
  EXPECT_TRUE(lost_nothing(limited));
}

TEST_F(CudaPlugin, AGpuThatIsNotThereIsNamed) {
  EXPECT_ERROR(invalid_argument, torch(5), "cuda:5");
}

TEST_F(CudaPlugin, AGraphKeepsItsMemoryUntilItIsReleased) {
  std::optional<Graph> graph;
  const void* const temporary = capture(graph, first_pool);
  EXPECT_EQ(reserved_after_empty_cache(), tensor_bytes);
  for (CUstream stream : {side, other, CUstream{}}) EXPECT_FALSE(is_handed_out(temporary, stream));
  graph->run();
  torch().release_pool(first_pool);
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
}

TEST_F(CudaPlugin, AGraphsOutputStaysItsOwnAfterItIsFreed) {
  begin_capture(first_pool, side);
  Graph graph{side};
  void* const output = new_tensor(side);
  torch().empty_cache(nullptr);
  graph.end();
  torch().end_route(first_pool);
  drop_tensor(output);
  EXPECT_FALSE(is_handed_out(output, side));
  torch().release_pool(first_pool);
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
}

TEST_F(CudaPlugin, GraphsThatShareAPoolShareTemporariesAndAreReleasedTogether) {
  std::array<std::optional<Graph>, 3> graphs;
  capture(graphs[0], first_pool);
  capture(graphs[1], first_pool);
  capture(graphs[2], second_pool);
  torch().release_pool(first_pool);
  EXPECT_EQ(reserved_after_empty_cache(), 2 * tensor_bytes);
  torch().release_pool(first_pool);
  EXPECT_EQ(reserved_after_empty_cache(), tensor_bytes);
}

TEST_F(CudaPlugin, AReleasedGraphsMemoryWaitsForItsReplayAndTheCallerDoesNot) {
  std::optional<Graph> graph;
  const void* const temporary = capture(graph, first_pool);
  driver::Kernel running{side};
  graph->launch();
  torch().release_pool(first_pool);
  for (CUstream stream : {side, other}) EXPECT_FALSE(is_handed_out(temporary, stream));
  running.release();
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
}

TEST_F(CudaPlugin, NoStreamTakesABarrierDuringACapture) {
  drop_tensor(new_tensor(nullptr));
  begin_capture(first_pool, side);
  Graph graph{side};
  std::thread{[&] { drop_tensor(new_tensor(other)); }}.join();
  graph.end();
  torch().end_route(first_pool);
  EXPECT_FALSE(driver::take_calls().contains("cuCtxRecordEvent"));
}

TEST_F(CudaPlugin, AStreamThatAnotherLibraryCapturesTakesNoBarrier) {
  drop_tensor(new_tensor(nullptr));
  Graph graph{side};
  drop_tensor(new_tensor(side));
  graph.end();
}

TEST_F(CudaPlugin, ARequestWhoseBarrierIsRefusedTakesNewMemory) {
  void* const block = new_tensor(side);
  drop_tensor(block);
  driver::fail_call("cuCtxRecordEvent", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  void* const next = new_tensor(other);
  EXPECT_FALSE(overlap(next, block, tensor_bytes));
  drop_tensor(next);
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
}

TEST_F(CudaPlugin, AGraphThatDiesDuringAnothersCaptureIsReleasedLater) {
  const Pool limited{Device{"cuda:0"}, {.limit = tensor_bytes}};
  ASSERT_TRUE(forebay_plugin_cuda_use(0, limited.c_handle()));
  std::optional<Graph> dying;
  capture(dying, first_pool);
  begin_capture(second_pool, other);
  Graph next{other};
  torch().release_pool(first_pool);
  next.end();
  torch().end_route(second_pool);
  drop_tensor(new_tensor(nullptr));
  EXPECT_TRUE(lost_nothing(limited));
}

TEST_F(CudaPlugin, ABlockWhoseUseCannotBeRecordedIsNeitherReusedNorLost) {
  void* const block = new_tensor(side);
  record_stream(block, other);
  driver::Kernel running{other};
  driver::fail_call("cuEventRecord", CUDA_ERROR_UNKNOWN);
  drop_tensor(block);
  EXPECT_FALSE(is_handed_out(block, side));
  running.release();
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
}

TEST_F(CudaPlugin, StreamsMayDieBeforeTheTensorsThatTheyMadeOrUsed) {
  void* const block = new_tensor(side);
  torch().record_use(block, torch().any_stream());
  driver::Kernel running{other};
  EXPECT_CU(cuStreamDestroy(side));
  EXPECT_CU(cuStreamDestroy(other));
  drop_tensor(block);
  EXPECT_FALSE(is_handed_out(block, nullptr));
  running.release();
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
}

TEST_F(CudaPlugin, EveryLiveBlockIsFoundAtItsFreeInAnyOrder) {
  std::vector<void*> live;
  std::mt19937 random{1};
  for (int round = 0; round < 4; ++round) {
    while (live.size() < 5000) {
      CUstream stream = random() % 2 == 0 ? side : other;
      live.push_back(new_tensor(stream, 1 + random() % 4000));
    }
    std::shuffle(live.begin(), live.end(), random);
    for (; live.size() > (round < 3 ? 1000 : 0); live.pop_back()) drop_tensor(live.back());
  }
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
}

TEST_F(CudaPlugin, ABarrierCoversAPeersKernelsAndSparesItsCaptures) {
  void* const block = new_tensor(side);
  const InContext second_gpu{1};
  driver::Kernel running{nullptr};
  drop_tensor(block);
  EXPECT_FALSE(is_handed_out(block, other));
  running.release();
  EXPECT_EQ(reserved_after_empty_cache(), 0U);

  drop_tensor(new_tensor(side));
  begin_capture(first_pool, new_stream_of_second_gpu(), 1);
  driver::take_calls();
  drop_tensor(new_tensor(other));
  EXPECT_FALSE(driver::take_calls().contains("cuCtxRecordEvent"));
}

TEST_F(CudaPlugin, AnUndeclaredCaptureOfABlockingStreamSurvivesOthersRequests) {
  drop_tensor(new_tensor(side));
  Graph graph{new_native_stream(CU_STREAM_DEFAULT)};
  drop_tensor(new_tensor(other));
  graph.end();
}

TEST_F(CudaPlugin, AReleaseThresholdHolds) {
  const Pool thrifty{Device{"cuda:0"}, {.release_threshold = 0}};
  ASSERT_TRUE(forebay_plugin_cuda_use(0, thrifty.c_handle()));
  drop_tensor(new_tensor(side));
  EXPECT_TRUE(eventually([&] {
    drop_tensor(new_tensor(side, page));
    return thrifty.stats().reserved_bytes <= page;
  }));
}

TEST(CudaPluginOnAnOldDriver, MemoryThatNoStreamCanReuseIsBounded) {
  driver::settings().driver_version = 12'040;
  for (int round = 0; round < 40; ++round) {
    void* const block = new_tensor(nullptr, 128 * mib);
    torch().record_use(block, torch().any_stream());
    drop_tensor(block);
  }
  EXPECT_LE(current(framework::reserved_bytes), gib + 256 * mib);
}

TEST(CudaPluginOnAnOldDriver, MemoryChangesStreamOnlyAtALimit) {
  driver::settings().driver_version = 12'040;
  const Pool limited{Device{"cuda:0"}, {.limit = 2 * tensor_bytes}};
  ASSERT_TRUE(forebay_plugin_cuda_use(0, limited.c_handle()));
  for (const std::size_t waits : {0, 0, 1}) {
    CUstream stream = new_native_stream();
    drop_tensor(new_tensor(stream));
    EXPECT_EQ(driver::take_calls()["cuCtxSynchronize"], waits);
  }
}

TEST_F(CudaPlugin, TensorsOutliveTheDriver) {
  void* const on_default = new_tensor(nullptr);
  void* const on_side = new_tensor(side);
  record_stream(on_default, other);
  driver::shut_down();
  drop_tensor(on_default);
  drop_tensor(on_side);
  EXPECT_EQ(try_tensor(side, gib), nullptr);
}

}  // namespace
}  // namespace forebay::test
