// The entry points that PyTorch and CuPy call, used as those libraries use them.
#include <future>
#include <optional>

#include "cuda/graph.hpp"
#include "plugins.h"

namespace forebay::test {
namespace {

constexpr std::size_t tensor_bytes = 8 * mib;
constexpr forebay_graph_pool_id first_pool{1, 0};
constexpr forebay_graph_pool_id second_pool{0, 1};

void* new_tensor(CUstream stream, std::size_t bytes = tensor_bytes, int device = 0) {
  void* const block = forebay_plugin_cuda_allocate(bytes, device, stream);
  EXPECT_NE(block, nullptr) << forebay_plugin_error();
  return block;
}

void drop_tensor(void* block, CUstream stream, int device = 0) {
  forebay_plugin_cuda_free(block, 0, device, stream);
}

/// Whether a tensor on `stream` would get any of the block's memory now.
bool is_handed_out(const void* block, CUstream stream) {
  std::vector<void*> tensors(4);
  for (void*& each : tensors) each = new_tensor(stream);
  for (void* each : tensors) drop_tensor(each, stream);
  return std::any_of(tensors.begin(), tensors.end(),
                     [&](void* each) { return overlap(each, block, tensor_bytes); });
}

class CudaPlugin : public testing::Test {
 public:
  /// A graph whose one kernel writes a temporary, which is returned.
  void* capture(std::optional<Graph>& graph, forebay_graph_pool_id id) const {
    forebay_plugin_cuda_begin_capture(0, id);
    graph.emplace(side);
    void* const temporary = new_tensor(side);
    kernel_writes(temporary, 7, tensor_bytes, side);
    drop_tensor(temporary, side);
    graph->end();
    forebay_plugin_cuda_end_capture(0, id);
    return temporary;
  }

  [[nodiscard]] static std::size_t reserved_after_empty_cache() {
    forebay_plugin_cuda_empty_cache();
    return forebay_plugin_cuda_reserved(0);
  }

  CUstream side = new_native_stream();
  CUstream other = new_native_stream();
};

TEST(CudaPluginStart, NothingOpensTheDriverBeforeTheFirstAllocation) {
  forebay_plugin_cuda_empty_cache();
  EXPECT_EQ(forebay_plugin_cuda_allocate_or_throw(0, 0, nullptr), nullptr);
  drop_tensor(nullptr, nullptr);
  EXPECT_FALSE(forebay_plugin_cuda_is_used(0));
  EXPECT_TRUE(driver::take_calls().empty());
}

TEST_F(CudaPlugin, TheDefaultStreamReusesItsMemoryWithNoDriverCall) {
  for (const std::size_t bytes : small_and_large) {
    drop_tensor(new_tensor(nullptr, bytes), nullptr);
    driver::take_calls();
    for (int i = 0; i < 5000; ++i) drop_tensor(new_tensor(nullptr, bytes), nullptr);
    EXPECT_TRUE(driver::take_calls().empty());
  }
}

TEST_F(CudaPlugin, AFreedBlockIsItsStreamsAtOnceAndOthersOnlyAfterItsKernels) {
  void* const block = new_tensor(side);
  const driver::Kernel running{side};
  drop_tensor(block, side);
  EXPECT_FALSE(is_handed_out(block, other));
  EXPECT_FALSE(is_handed_out(block, nullptr));
  EXPECT_TRUE(is_handed_out(block, side));
}

TEST_F(CudaPlugin, RecordStreamCoversWorkThatIsQueuedAfterIt) {
  void* const block = new_tensor(nullptr);
  forebay_plugin_cuda_record_stream(offset(block, 100), side);
  driver::Kernel running{side};
  drop_tensor(block, nullptr);
  EXPECT_FALSE(is_handed_out(block, nullptr));
  running.release();
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
}

TEST_F(CudaPlugin, RecordStreamTakesAnotherGpusStreams) {
  drop_tensor(new_tensor(nullptr, 8, 1), nullptr, 1);
  const InContext second_gpu{1};
  CUstream created = nullptr;
  ASSERT_EQ(cuStreamCreate(&created, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  for (CUstream theirs : {created, CUstream{}}) {
    void* const block = new_tensor(side);
    forebay_plugin_cuda_record_stream(block, theirs);
    driver::Kernel running{theirs};
    drop_tensor(block, side);
    EXPECT_EQ(forebay_plugin_cuda_in_use(0), 0U);
    EXPECT_FALSE(is_handed_out(block, side));
    running.release();
    EXPECT_EQ(reserved_after_empty_cache(), 0U);
  }
}

TEST_F(CudaPlugin, RecordStreamIgnoresMemoryOfOtherAllocators) {
  int foreign = 0;
  forebay_plugin_cuda_record_stream(&foreign, side);
  forebay_plugin_cuda_record_stream(nullptr, side);
  EXPECT_FALSE(forebay_plugin_cuda_is_used(0));
}

TEST_F(CudaPlugin, EmptyCacheGivesBackEveryGpusIdleMemory) {
  void* const kept = new_tensor(side);
  drop_tensor(new_tensor(side), side);
  drop_tensor(new_tensor(nullptr, tensor_bytes, 1), nullptr, 1);
  EXPECT_EQ(reserved_after_empty_cache(), tensor_bytes);
  EXPECT_EQ(forebay_plugin_cuda_in_use(0), tensor_bytes);
  EXPECT_EQ(forebay_plugin_cuda_available(0), driver::settings().memory_bytes - tensor_bytes);
  EXPECT_EQ(driver::device_bytes_used(1), 0U);
  drop_tensor(kept, side);
}

TEST_F(CudaPlugin, RunningOutOfMemoryIsReportedAndThePoolGoesOn) {
  const Pool limited{Device{"cuda:0"}, {.limit = tensor_bytes}};
  ASSERT_TRUE(forebay_plugin_cuda_use(0, limited.c_handle()));
  EXPECT_FALSE(forebay_plugin_cuda_use(0, Device{"cuda:0"}.default_pool().c_handle()));
  void* const block = new_tensor(nullptr);
  EXPECT_EQ(forebay_plugin_cuda_allocate(mib, 0, nullptr), nullptr);
  EXPECT_TRUE(forebay_plugin_ran_out_of_memory());
  try {
    forebay_plugin_cuda_allocate_or_throw(mib, 0, side);
    ADD_FAILURE() << "it did not throw";
  } catch (const std::runtime_error& error) {
    EXPECT_TRUE(mentions(error.what(), {"CUDA out of memory.", "a limit of 8 MiB"}));
  }
  EXPECT_EQ(forebay_plugin_cuda_failures(0), 2U);
  drop_tensor(block, nullptr);
  drop_tensor(new_tensor(side), side);
  EXPECT_TRUE(lost_nothing(limited));
}

TEST_F(CudaPlugin, AGpuThatIsNotThereIsNamed) {
  EXPECT_EQ(forebay_plugin_cuda_allocate(8, 5, nullptr), nullptr);
  EXPECT_FALSE(forebay_plugin_ran_out_of_memory());
  EXPECT_TRUE(mentions(forebay_plugin_error(), {"cuda:5"}));
}

TEST_F(CudaPlugin, AGraphKeepsItsMemoryUntilItIsReleased) {
  std::optional<Graph> graph;
  const void* const temporary = capture(graph, first_pool);
  EXPECT_EQ(reserved_after_empty_cache(), tensor_bytes);
  for (CUstream stream : {side, other, CUstream{}}) EXPECT_FALSE(is_handed_out(temporary, stream));
  graph->run();
  forebay_plugin_cuda_release_graph(0, first_pool);
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
}

TEST_F(CudaPlugin, AGraphsOutputStaysItsOwnAfterItIsFreed) {
  forebay_plugin_cuda_begin_capture(0, first_pool);
  Graph graph{side};
  void* const output = new_tensor(side);
  forebay_plugin_cuda_empty_cache();
  graph.end();
  forebay_plugin_cuda_end_capture(0, first_pool);
  drop_tensor(output, side);
  EXPECT_FALSE(is_handed_out(output, side));
  forebay_plugin_cuda_release_graph(0, first_pool);
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
}

TEST_F(CudaPlugin, GraphsThatShareAPoolAreReleasedTogether) {
  std::array<std::optional<Graph>, 3> graphs;
  capture(graphs[0], first_pool);
  capture(graphs[1], first_pool);
  capture(graphs[2], second_pool);
  forebay_plugin_cuda_release_graph(0, first_pool);
  EXPECT_EQ(reserved_after_empty_cache(), 3 * tensor_bytes);
  forebay_plugin_cuda_release_graph(0, first_pool);
  EXPECT_EQ(reserved_after_empty_cache(), tensor_bytes);
}

TEST_F(CudaPlugin, ReleasingAGraphWaitsForItsReplay) {
  std::optional<Graph> graph;
  capture(graph, first_pool);
  driver::Kernel running{side};
  graph->launch();
  auto released = std::async(std::launch::async, [] { forebay_plugin_cuda_release_graph(0, first_pool); });
  std::size_t waits = 0;
  EXPECT_TRUE(eventually([&] { return (waits += driver::take_calls()["cuCtxSynchronize"]) != 0; }));
  EXPECT_EQ(released.wait_for(std::chrono::seconds{0}), std::future_status::timeout);
  running.release();
  released.get();
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
}

TEST_F(CudaPlugin, AGraphThatDiesDuringAnothersCaptureIsReleasedLater) {
  const Pool limited{Device{"cuda:0"}, {.limit = tensor_bytes}};
  ASSERT_TRUE(forebay_plugin_cuda_use(0, limited.c_handle()));
  std::optional<Graph> dying;
  capture(dying, first_pool);
  forebay_plugin_cuda_begin_capture(0, second_pool);
  Graph next{other};
  forebay_plugin_cuda_release_graph(0, first_pool);
  next.end();
  forebay_plugin_cuda_end_capture(0, second_pool);
  drop_tensor(new_tensor(nullptr), nullptr);
  EXPECT_TRUE(lost_nothing(limited));
}

TEST_F(CudaPlugin, ABlockWhoseFreeFailsIsNeitherReusedNorLost) {
  void* const block = new_tensor(side);
  driver::fail_call("cuEventRecord", CUDA_ERROR_UNKNOWN);
  drop_tensor(block, side);
  EXPECT_FALSE(is_handed_out(block, other));
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
}

TEST_F(CudaPlugin, TensorsOutliveTheDriver) {
  void* const on_default = new_tensor(nullptr);
  void* const on_side = new_tensor(side);
  forebay_plugin_cuda_record_stream(on_default, other);
  driver::shut_down();
  drop_tensor(on_default, nullptr);
  drop_tensor(on_side, side);
  forebay_plugin_cuda_empty_cache();
  EXPECT_EQ(forebay_plugin_cuda_allocate(gib, 0, side), nullptr);
}

}  // namespace
}  // namespace forebay::test
