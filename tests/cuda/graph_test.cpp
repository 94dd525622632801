#include <atomic>
#include <optional>

#include "cuda/graph.hpp"

namespace forebay::test {
namespace {

void expect_nothing_freed(driver::Calls calls) {
  for (const char* name : {"cuMemUnmap", "cuMemRelease", "cuMemAddressFree", "cuMemFree", "cuMemFreeHost"}) {
    EXPECT_EQ(calls[name], 0U) << name;
  }
}

/// Whether the capture is declared with a scope, or is found out from a bare handle.
class CudaGraph : public Cuda, public testing::WithParamInterface<bool> {
 public:
  void begin() {
    if (GetParam()) scope_.emplace(stream, memory);
    graph.emplace(native);
    if (!GetParam()) memory = GraphMemory::of(captured());
    driver::take_calls();
  }

  void end() {
    graph->end();
    scope_.reset();
  }

  [[nodiscard]] Stream captured() const { return GetParam() ? stream : borrow_cuda_stream(device, native); }

  CUstream native = cuda_stream(stream);
  GraphMemory memory;
  std::optional<Graph> graph;

 private:
  std::optional<CaptureScope> scope_;
};

INSTANTIATE_TEST_SUITE_P(, CudaGraph, testing::Bool(),
                         [](const auto& each) { return each.param ? "declared" : "bare"; });

TEST_P(CudaGraph, BlocksFreedInACaptureAreNotReusedUntilItsMemoryIsReleased) {
  for (const std::size_t bytes : small_and_large) {
    void* input = allocate_filled(pool, bytes, 1, captured());
    void* output = pool.allocate(bytes, captured());
    memory = GraphMemory{};
    begin();
    void* scratch = pool.allocate(bytes, captured());
    copy(scratch, input, bytes, captured());
    copy(output, scratch, bytes, captured());
    pool.free(scratch, captured());
    pool.free(input, captured());
    end();
    stream.synchronize();
    pool.collect();

    std::vector<void*> outside;
    for (int i = 0; i < 40; ++i)
      outside.push_back(allocate_filled(pool, bytes, 2, i % 2 == 0 ? captured() : other));
    device.synchronize();
    graph->run();
    EXPECT_TRUE(holds(output, bytes, 1, other));
    for (void* block : outside) EXPECT_TRUE(holds(block, bytes, 2, other));

    for (void* block : outside) pool.free(block, other);
    pool.free(output, other);
    memory.release();
    EXPECT_TRUE(lost_nothing(pool));
  }
}

TEST_P(CudaGraph, ACaptureReusesItsOwnScratch) {
  begin();
  for (int i = 0; i < 20; ++i) pool.free(allocate_filled(pool, 8 * mib, 1, captured()), captured());
  end();
  EXPECT_LE(pool.stats().reserved_bytes, 32 * mib);
}

TEST_F(Cuda, ABorrowedStreamsCaptureKeepsItsMemoryUntilTheGraphIsDestroyed) {
  const auto borrowed = [&] { return borrow_cuda_stream(device, cuda_stream(stream)); };
  std::optional<Graph> graph{std::in_place, cuda_stream(stream)};
  pool.free(allocate_filled(pool, 8 * mib, 1, borrowed()), borrowed());
  graph->end();
  graph->run();
  pool.collect();
  EXPECT_GE(pool.stats().reserved_bytes, 8 * mib);
  graph.reset();
  EXPECT_TRUE(eventually([&] { return static_cast<bool>(lost_nothing(pool)); }));
}

TEST_F(Cuda, ALaunchOverwritesNoLaterCycleOfTheCyclicWorkspaceThatItCaptured) {
  const Workspace ring{stream, {.device_bytes = 2 * mib, .device_pool = pool, .slots = 2}};
  const GraphMemory memory;
  std::optional<CaptureScope> capture{std::in_place, stream, memory};
  Graph graph{cuda_stream(stream)};
  {
    const auto scope = ring.open();
    fill(ring.allocate_device(mib), 1, mib, stream);
  }
  graph.end();
  capture.reset();
  for (int cycle = 0; cycle < 3; ++cycle) {
    void* batch = nullptr;
    {
      const auto scope = ring.open();
      fill(batch = ring.allocate_device(mib), 2, mib, stream);
    }
    graph.run();
    EXPECT_TRUE(holds(batch, mib, 2, stream));
  }
}

TEST_P(CudaGraph, RunningOutOfMemoryFreesNothingThroughTheDriverAndKeepsTheCapture) {
  for (const Strategy strategy : {Strategy::heap, Strategy::exact}) {
    const Pool tight{device, {.limit = 4 * page, .strategy = strategy}};
    std::array<void*, 4> blocks{};
    for (void*& block : blocks) block = tight.allocate(page, other);
    tight.free(blocks[0], other);
    tight.free(blocks[2], other);
    other.synchronize();

    begin();
    EXPECT_ERROR(out_of_memory, tight.allocate(2 * page, captured()), "capture");
    expect_nothing_freed(driver::take_calls());
    end();
    EXPECT_NE(tight.allocate(2 * page, captured()), nullptr);
  }
}

TEST_P(CudaGraph, AFreeThatIsPendingBeforeTheCaptureIsNotWaitedForInIt) {
  void* busy = pool.allocate(mib, other);
  driver::Kernel running{cuda_stream(other)};
  kernel_writes(busy, 1, mib, cuda_stream(other));
  pool.free(busy, other);
  begin();
  void* block = allocate_filled(pool, mib, 2, captured());
  end();
  EXPECT_FALSE(overlap(block, busy, mib));
}

TEST_P(CudaGraph, OtherThreadsGoOnUsingThePool) {
  void* earlier = allocate_filled(pool, mib, 1, captured());
  pool.free(earlier, captured());
  begin();
  void* inside = allocate_filled(pool, mib, 2, captured());
  on_threads(3, [&](std::size_t index) {
    const Pool own{device, {.memory = index == 0 ? MemoryKind::pinned : MemoryKind::device}};
    const Stream mine = index == 1 ? device.default_stream() : Stream{device};
    for (const Pool& each : {pool, own}) {
      void* block = allocate_filled(each, 5 * mib, 3, mine);
      EXPECT_TRUE(holds(block, 5 * mib, 3, mine));
      each.free(block, mine);
      each.collect();
    }
    EXPECT_GT(device.memory_info().free_bytes, 0U);
  });
  end();
  graph->run();
  EXPECT_TRUE(holds(inside, mib, 2, other));
}

TEST_P(CudaGraph, WhatWouldInvalidateItIsRefusedInstead) {
  void* block = pool.allocate(8, captured());
  const Event finished = other.record();
  finished.synchronize();
  const driver::Kernel running{cuda_stream(other)};
  const Event pending = other.record();
  begin();
  const Event inside = captured().record();
  std::uint64_t pageable = 0;
  EXPECT_ERROR(invalid_state, captured().synchronize(), "capture");
  EXPECT_ERROR(invalid_state, inside.done(), "capture");
  EXPECT_ERROR(invalid_state, inside.synchronize(), "capture");
  EXPECT_ERROR(invalid_state, captured().wait(pending), "capture");
  EXPECT_ERROR(invalid_state, device.default_stream().wait(inside), "capture");
  EXPECT_ERROR(invalid_state, copy(&pageable, block, 8, captured()), "pinned");
  captured().wait(finished);
  end();
}

TEST_P(CudaGraph, ACapturedFunctionRunsAtEachLaunchAndGoesWithTheGraph) {
  const auto runs = std::make_shared<std::atomic<int>>();
  begin();
  captured().call([runs, keeps = Pool{device, {.initial = page}}] { ++*runs; });
  end();
  EXPECT_EQ(*runs, 0);
  for (int i = 0; i < 3; ++i) graph->run();
  EXPECT_EQ(*runs, 3);
  graph.reset();
  EXPECT_TRUE(eventually([&] { return runs.use_count() == 1 && driver::device_bytes_used(0) == 0; }));
}

TEST_P(CudaGraph, ASecondStreamJoinsAndSharesItsMemory) {
  std::optional<CaptureScope> joined;
  if (GetParam()) joined.emplace(other, memory);
  const Stream side = GetParam() ? other : borrow_cuda_stream(device, cuda_stream(other));
  begin();
  void* output = pool.allocate(mib, captured());
  side.wait(captured().record());
  void* scratch = allocate_filled(pool, mib, 5, side);
  copy(output, scratch, mib, side);
  pool.free(scratch, side);
  captured().wait(side.record());
  end();
  joined.reset();

  void* outside = allocate_filled(pool, mib, 6, side);
  side.synchronize();
  graph->run();
  EXPECT_TRUE(holds(output, mib, 5, side));
  EXPECT_TRUE(holds(outside, mib, 6, side));
}

TEST_F(Cuda, TheDefaultStreamIsLeftAloneWhileABlockingStreamIsCaptured) {
  const Stream legacy = device.default_stream();
  void* kept = pool.allocate(mib, legacy);
  pool.free(allocate_filled(pool, mib, 1, legacy), legacy);
  Graph graph{new_native_stream(CU_STREAM_DEFAULT)};

  pool.free(pool.allocate(8 * mib, other), other);
  pool.collect();
  EXPECT_ERROR(invalid_state, fill(kept, 1, mib, legacy), "default stream", "cudaStreamNonBlocking");
  EXPECT_ERROR(invalid_state, legacy.synchronize(), "default stream");
  pool.free(kept, borrow_cuda_stream(device, nullptr));
  graph.end();
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_F(Cuda, RunningOutOfMemoryDoesNotWaitForADefaultStreamThatACaptureBlocks) {
  const Pool tight{device, {.limit = page}};
  tight.free(tight.allocate(page));
  Graph graph{new_native_stream(CU_STREAM_DEFAULT)};
  EXPECT_ERROR(out_of_memory, tight.allocate(page, other));
  graph.end();
  EXPECT_NE(tight.allocate(page, other), nullptr);
}

TEST_F(Cuda, WhatABareHandleAllocatesInADeclaredCaptureIsReleasedWithItsMemory) {
  const GraphMemory memory;
  {
    const CaptureScope scope{stream, memory};
    Graph graph{cuda_stream(stream)};
    const Stream bare = borrow_cuda_stream(device, cuda_stream(stream));
    pool.free(allocate_filled(pool, mib, 1, bare), bare);
    EXPECT_EQ(GraphMemory::of(bare), memory);
    graph.end();
  }
  memory.release();
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_F(Cuda, AnotherDeviceCanBeFirstUsedDuringACapture) {
  const CaptureScope scope{stream, GraphMemory{}};
  Graph graph{cuda_stream(stream)};
  EXPECT_NE(Device{"cuda:1"}.default_pool().allocate(mib), nullptr);
  graph.end();
}

}  // namespace
}  // namespace forebay::test
