// Guards, poison and delayed reuse, on every device.
#include <optional>

#include "check/fixture.hpp"

namespace forebay::test {
namespace {

class Damage : public Checked {
 public:
  void overrun(void* block, std::size_t bytes) const {
    StrayKernel{block, {block, bytes}}.write(static_cast<std::ptrdiff_t>(bytes), 1, stream);
  }
};
INSTANTIATE_TEST_SUITE_P(, Damage, testing::ValuesIn(pool_targets()), target_name);

TEST_P(Damage, ABlockThatIsUsedToItsLastByteIsNoFinding) {
  for (const std::size_t bytes :
       {std::size_t{1}, std::size_t{256}, 32 * kib - 1, 32 * kib, page, 5 * mib + 1}) {
    void* block = allocate_filled(pool, bytes, 3, stream);
    EXPECT_TRUE(holds(block, bytes, 3, stream));
    EXPECT_EQ(in_use(), round_up(bytes, pool.step()));
    pool.free(block, stream);
  }
}

TEST_P(Damage, OneBytePastTheEndIsAnOverrunWhateverTheSize) {
  for (const std::size_t bytes : {std::size_t{1}, std::size_t{1024}, 32 * kib - 512, 300 * kib}) {
    void* block = labelled("halo", bytes);
    overrun(block, bytes);
    pool.free(block, stream);
    stream.synchronize();
    const std::vector<Finding> findings = take_findings();
    ASSERT_EQ(findings.size(), 1U) << bytes;
    EXPECT_EQ(findings[0].kind, Kind::overrun);
    EXPECT_EQ(findings[0].label, "halo");
    EXPECT_EQ(findings[0].bytes, bytes);
    EXPECT_TRUE(mentions(findings[0].report,
                         {"offset " + std::to_string(bytes), device.name(), "allocated at", "freed at"}));
  }
}

TEST_P(Damage, BytesBeforeTheStartAreAnUnderrunWhateverTheAlignment) {
  if (is_exact()) GTEST_SKIP() << "an exact block starts its driver allocation";
  for (const std::size_t alignment : {std::size_t{1}, 2 * kib, 16 * kib}) {
    for (const std::size_t bytes : small_and_large) {
      void* block = pool.allocate_aligned(bytes, alignment, stream);
      EXPECT_EQ(address(block) % alignment, 0U);
      // Under sim.strict, a write that leaves the block's pages is a fault already.
      if (GetParam().device != "sim_strict" || cpu_written() || address(block) % (4 * kib) != 0) {
        StrayKernel{block, {block, bytes}}.write(-4, 4, stream);
        stream.synchronize();
        EXPECT_TRUE(found(Kind::underrun, {"4 bytes were", "offsets -4 to -1", "not freed yet"}));
      }
      EXPECT_FALSE(forebay::find(offset(block, SIZE_MAX)));
      pool.free(block, stream);
    }
  }
}

TEST_P(Damage, AnOverrunThatIsStillQueuedAtTheFreeIsFoundInStreamOrder) {
  for (const Lane::Kind kind : Lane::created_kinds) {
    const Lane lane{device, kind};
    Stall stall{lane.queue()};
    void* block = pool.allocate(1000, lane.stream());
    StrayKernel{block, {block, 1000}}.write(990, 20, lane.queue());
    pool.free(block, lane.stream());
    stall.release();
    lane.queue().synchronize();
    EXPECT_TRUE(found(Kind::overrun, {"offsets 1000 to 1009"})) << lane.name();
  }
}

TEST_P(Damage, AnOverrunIsFoundAlthoughItsBlockHadToGiveWayBeforeItRan) {
  if (cpu_written()) GTEST_SKIP() << "only the host can wait for memory that the CPU writes";
  use_pool({.limit = page});
  constexpr std::size_t bytes = 1500 * kib + 1;
  Stall stall{stream};
  void* first = labelled("first", bytes);
  overrun(first, bytes);
  pool.free(first, stream);
  void* second = allocate_filled(pool, bytes, 1, stream);
  EXPECT_EQ(second, first);
  stall.release();
  EXPECT_TRUE(holds(second, bytes, 1, stream));
  pool.free(second, stream);
  EXPECT_TRUE(found(Kind::overrun, {"\"first\""}));
}

TEST_P(Damage, AWriteThatIsQueuedBehindTheFreeIsFound) {
  void* block = labelled("stale", 100);
  const StrayKernel kernel = outliving(block);
  {
    const Stall stall{stream};
    pool.free(block, stream);
    kernel.write(8, 8, stream);
  }
  stream.synchronize();
  EXPECT_TRUE(found(Kind::use_after_free, {"\"stale\"", "100 bytes", "offsets 8 to 15", "freed at"}));
}

TEST_P(Damage, AFreedBlockIsNotReusedSoAWriteToItHarmsNoOther) {
  void* block = pool.allocate(100, stream);
  const StrayKernel kernel = outliving(block);
  pool.free(block, stream);
  stream.synchronize();
  std::vector<void*> later(100);
  for (void*& each : later) each = allocate_filled(pool, 100, 1, stream);
  kernel.write(0, 1, stream);
  for (void* each : later) EXPECT_TRUE(holds(each, 100, 1, stream));
  free_all(later, stream);
  pool.collect();
  EXPECT_TRUE(found(Kind::use_after_free));
}

TEST_P(Damage, ABlockThatAnotherStreamStillReadsIsPoisonedOnlyAfterThat) {
  Probes probes;
  void* block = allocate_filled(pool, 100, 1, stream);
  const StrayKernel kernel = outliving(block);
  stream.synchronize();
  Stall stall{other};
  probes.expect(block, 100, 1, other);
  record_use(block, other);
  pool.free(block, stream);
  let_run(stream);
  stall.release();
  device.synchronize();
  EXPECT_TRUE(probes.verify());
  kernel.write(0, 1, stream);
  stream.synchronize();
  EXPECT_TRUE(found(Kind::use_after_free));
}

TEST_P(Damage, ALockedBlockIsIntactUntilItsUnlockAndCheckedThen) {
  void* block = allocate_filled(pool, 1000, 1, stream);
  lock(block);
  pool.free(block, stream);
  overrun(block, 1000);
  EXPECT_TRUE(holds(block, 1000, 1, stream));
  unlock(block);
  EXPECT_TRUE(found(Kind::overrun, {"freed at"}));
}

TEST_P(Damage, ADoubleFreeIsRefusedAndFoundThoughOtherBlocksCameBetween) {
  for (const std::size_t bytes : small_and_large) {
    void* block = labelled("twice", bytes);
    pool.free(block, stream);
    void* next = pool.allocate(bytes, stream);
    EXPECT_ERROR(invalid_argument, pool.free(block, stream), "double free");
    EXPECT_TRUE(found(Kind::double_free, {"\"twice\"", "allocated at", "freed at", "freed again at"}));
    pool.free(next, stream);
  }
}

TEST_P(Damage, ARefusedCopyOrFillIsAFindingThatNamesItsBlock) {
  void* block = labelled("grid", 1000);
  char host = 0;
  EXPECT_ERROR(invalid_argument, fill(block, 0, 1001, stream));
  EXPECT_TRUE(found(Kind::overrun, {"\"grid\"", "fill 1001 bytes", "called at"}));
  pool.free(block, stream);
  EXPECT_ERROR(invalid_argument, copy(&host, offset(block, 5), 1, stream));
  EXPECT_TRUE(found(Kind::use_after_free, {"\"grid\"", "copy from", "offset 5", "freed at"}));
}

TEST_P(Damage, DelayedBlocksGiveWayBeforeAnAllocationFailsAndGuardsBeforeARequestOfTheWholeLimit) {
  use_pool({.limit = 4 * mib});
  pool.set_out_of_memory_handler([](std::size_t) -> bool { throw std::logic_error{"not needed"}; });
  for (int round = 0; round < 3; ++round) {
    for (const std::size_t bytes : {std::size_t{1000}, mib, 3 * mib, 4 * mib}) {
      void* block = allocate_filled(pool, bytes, 1, stream);
      EXPECT_TRUE(holds(block, bytes, 1, stream));
      pool.free(block, stream);
    }
  }
}

TEST_P(Damage, TheDelayIsBoundedAndABlockIsInspectedAsItLeaves) {
  void* block = pool.allocate(100, stream);
  const StrayKernel kernel = outliving(block);
  pool.free(block, stream);
  kernel.write(0, 1, stream);
  for (int round = 0; round < 8; ++round) {
    pool.free(pool.allocate(30 * mib, stream), stream);
    stream.synchronize();
  }
  EXPECT_LE(reserved(), 168 * mib);
  EXPECT_TRUE(found(Kind::use_after_free));
}

TEST_P(Damage, AFreeInACallbackIsCheckedOnceTheDriverMayBeCalled) {
  void* block = pool.allocate(1000, stream);
  overrun(block, 1000);
  stream.call([&] { pool.free(block, stream); });
  stream.synchronize();
  EXPECT_TRUE(found(Kind::overrun));
}

TEST_P(Damage, ACaptureIsLeftAloneAndWhatItFreesIsCheckedAfterTheGraph) {
  void* warm = pool.allocate(1000, stream);
  void* input = labelled("input", 1000);
  void* output = pool.allocate(1000, stream);
  pool.free(warm, stream);
  overrun(input, 1000);
  const GraphMemory memory;
  capture_and_run(stream, memory, [&] {
    fill(input, 9, 1000, stream);
    void* between = pool.allocate(1000, stream);
    copy(between, input, 1000, stream);
    copy(output, between, 1000, stream);
    free_all({input, between}, stream);
  });
  EXPECT_TRUE(holds(output, 1000, 9, stream));
  memory.release();
  EXPECT_TRUE(found(Kind::overrun, {"\"input\""}));
  pool.free(output, stream);
}

TEST_P(Damage, ADroppedPoolListsItsLiveBlocksAndInspectsThem) {
  overrun(labelled("lost", 1000), 1000);
  stream.synchronize();
  use_pool({});
  const std::vector<Finding> findings = take_findings();
  ASSERT_EQ(findings.size(), 2U);
  EXPECT_EQ(findings[0].kind, Kind::leak);
  EXPECT_EQ(findings[0].bytes, 1000U);
  EXPECT_TRUE(mentions(findings[0].report, {"\"lost\"", "allocated at"}));
  EXPECT_EQ(findings[1].kind, Kind::overrun);
}

TEST_P(Damage, ABufferIsCheckedUnderItsLabel) {
  for (const std::size_t bytes : small_and_large) {
    Buffer buffer = pool.buffer(bytes, "weights", stream);
    EXPECT_EQ(Buffer::find(offset(buffer.data(), bytes - 1)), buffer);
    EXPECT_ERROR(invalid_argument, pool.free(buffer.data(), stream), "buffer");
    overrun(buffer.data(), bytes);
    buffer.reset();
    stream.synchronize();
    EXPECT_TRUE(found(Kind::overrun, {"\"weights\"", "freed at"}));
  }
}

TEST_P(Damage, ScratchMemoryIsCheckedOneAllocationAtATime) {
  const Workspace scratch{stream, {.device_bytes = 4096, .name = "solver", .device_pool = pool}};
  std::optional<StrayKernel> kernel;
  {
    const auto scope = scratch.open();
    void* first = scratch.allocate_device(96);
    void* second = scratch.allocate_device(96);
    EXPECT_EQ(scratch.device_offset(), 192U);
    kernel = outliving(second);
    overrun(first, 96);
  }
  stream.synchronize();
  EXPECT_TRUE(found(Kind::overrun, {"\"solver\"", "96 bytes"}));
  kernel->write(0, 4, stream);
  stream.synchronize();
  EXPECT_TRUE(found(Kind::use_after_free, {"\"solver\""}));
}

TEST_P(Damage, BothSidesOfAnArrayAreChecked) {
  const Workspace scratch{stream, {.device_bytes = 4096, .host_bytes = 4096, .device_pool = pool}};
  const auto scope = scratch.open();
  for (const Array<float>& array : {Array<float>{{5, 5}, scratch}, Array<float>{{5, 5}, {pool, stream}}}) {
    array.write_host().data()[25] = 1;
    EXPECT_TRUE(found(Kind::overrun, {"100 bytes"}));
  }
  Array<float> array{{5, 5}, scratch};
  overrun(array.write_device().data(), 100);
  stream.synchronize();
  EXPECT_TRUE(found(Kind::overrun, {"100 bytes"}));
}

}  // namespace
}  // namespace forebay::test
