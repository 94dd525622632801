// Arenas, scopes, spilling and learning.
#include <algorithm>
#include <cstring>
#include <limits>
#include <memory_resource>
#include <optional>
#include <thread>
#include <vector>

#include "conformance/workspaces.hpp"
#include "support/checked.hpp"
#include "support/random.hpp"
#include "support/streams.hpp"

namespace forebay::test {
namespace {

class Workspaces : public WithWorkspacePools {
 public:
  /// Runs one cycle of ten requests of 128 bytes on each side.
  static WorkspaceStats ten_requests(const Workspace& scratch) {
    const auto scope = scratch.open();
    for (int request = 0; request < 10; ++request) {
      EXPECT_NE(scratch.allocate_device(128), nullptr);
      EXPECT_NE(scratch.allocate_host(128), nullptr);
    }
    return scratch.stats();
  }

  /// Fills host scratch, and queues a copy of it.
  void* stage(const Workspace& scratch, std::uint8_t value, void* target, std::size_t bytes) const {
    void* const staged = std::memset(scratch.allocate_host(bytes), value, bytes);
    copy(target, staged, bytes, stream);
    return staged;
  }
};
INSTANTIATE_TEST_SUITE_P(, Workspaces, testing::ValuesIn(device_targets()), target_name);

TEST_P(Workspaces, ScopesNestAndRewindBothSides) {
  const Workspace scratch = make({.device_bytes = 4096, .host_bytes = 4096});
  const auto offsets = [&] { return std::pair{scratch.device_offset(), scratch.host_offset()}; };
  void* const lasting = scratch.allocate_device(32);
  fill(lasting, 7, 32, stream);
  {
    const auto outer = scratch.open();
    std::memset(scratch.allocate_host(48), 1, 48);
    {
      const auto inner = scratch.open();
      fill(scratch.allocate_device(100), 8, 100, stream);
      std::memset(scratch.allocate_host(10), 2, 10);
      EXPECT_EQ(offsets(), std::pair(132UL, 58UL));
      EXPECT_EQ(scratch.stats().open_scopes, 2U);
      EXPECT_ERROR(invalid_state, scratch.reset(), "close");
    }
    EXPECT_EQ(offsets(), std::pair(32UL, 48UL));
    // In checked mode each scratch allocation is a block of its own.
    EXPECT_TRUE(scratch.allocate_device(1) == offset(lasting, 32) || checking());
  }
  EXPECT_EQ(offsets(), std::pair(32UL, 0UL));
  EXPECT_TRUE(holds(lasting, 32, 7, stream));
  scratch.reset();
  EXPECT_EQ(offsets(), std::pair(0UL, 0UL));
  EXPECT_EQ(scratch.stats().cycles, 2U);
}

TEST_P(Workspaces, TheInnermostScopeMakesItsWorkspaceTheThreadsCurrentOne) {
  const Workspace first = make({});
  const Workspace second = make({});
  EXPECT_FALSE(Workspace::current());
  auto outer = first.open();
  auto middle = second.open();
  {
    const auto inner = first.open();
    EXPECT_EQ(Workspace::current(), first);
    std::thread{[] { EXPECT_FALSE(Workspace::current()); }}.join();
  }
  EXPECT_EQ(Workspace::current(), second);
  outer.close();
  EXPECT_EQ(Workspace::current(), second);
  std::thread{[moved = std::move(middle)] {}}.join();
  EXPECT_FALSE(Workspace::current());
}

TEST_P(Workspaces, ClosingAScopeClosesThoseInsideItAndNoLaterOne) {
  const Workspace scratch = make({.device_bytes = 256});
  auto outer = scratch.open();
  auto inner = scratch.open();
  outer.close();
  EXPECT_FALSE(Workspace::current());
  const auto next = scratch.open();
  const auto next_inner = scratch.open();
  EXPECT_NE(scratch.allocate_device(16), nullptr);
  inner.close();
  outer.close();
  EXPECT_EQ(scratch.stats().open_scopes, 2U);
  EXPECT_EQ(scratch.device_offset(), 16U);
}

TEST_P(Workspaces, WhatSpilledInOneCycleFitsInTheNext) {
  const Workspace scratch = make({.device_bytes = 128, .host_bytes = 128});
  const WorkspaceStats first = ten_requests(scratch);
  const WorkspaceStats second = ten_requests(scratch);
  for (const auto side : {&WorkspaceStats::device, &WorkspaceStats::host}) {
    EXPECT_EQ((first.*side).spilled_bytes, 1152U);
    EXPECT_EQ((first.*side).offset_bytes, 128U);
    EXPECT_EQ((second.*side).capacity_bytes, 1280U);
    EXPECT_EQ((second.*side).spilled_bytes, 0U);
    EXPECT_EQ((second.*side).total_spilled_bytes, 1152U);
    EXPECT_EQ((second.*side).growths, 1U);
  }
  EXPECT_EQ(pool.stats().in_use_blocks, 1U);
}

TEST_P(Workspaces, ItLearnsWithNoScopeOpenToo) {
  const Workspace scratch = make({.device_bytes = 128});
  for (int request = 0; request < 10; ++request) EXPECT_NE(scratch.allocate_device(128), nullptr);
  EXPECT_EQ(scratch.stats().device.spilled_bytes, 1152U);
  scratch.reset();
  EXPECT_EQ(scratch.stats().device.capacity_bytes, 1280U);
  EXPECT_EQ(scratch.stats().device.spilled_bytes, 0U);
}

TEST_P(Workspaces, LearningTakesHeadroomACapAndANumberOfCycles) {
  const auto learned = [&](const WorkspaceOptions& options, int idle_cycles) {
    const Workspace scratch = make(options);
    for (int cycle = 0; cycle < idle_cycles; ++cycle) scratch.reset();
    ten_requests(scratch);
    return ten_requests(scratch).device.capacity_bytes;
  };
  EXPECT_EQ(learned({.headroom = 0.25}, 0), 1600U);
  EXPECT_EQ(learned({.headroom = 1e300, .max_bytes = 2000}, 0), 2000U);
  EXPECT_EQ(learned({.headroom = 1e300}, 0), 0U) << "no pool has room, so it goes on spilling";
  EXPECT_EQ(learned({.max_bytes = 1000}, 0), 1000U);
  EXPECT_EQ(learned({.learning_cycles = 0}, 0), 0U);
  EXPECT_EQ(learned({.learning_cycles = 3}, 2), 1280U);
  EXPECT_EQ(learned({.learning_cycles = 3}, 3), 0U);
}

TEST_P(Workspaces, GrowingKeepsWhatWasAllocatedOutsideTheScopes) {
  const Workspace scratch = make({.device_bytes = 128, .host_bytes = 128});
  void* const on_device = scratch.allocate_device(64);
  void* const on_host = std::memset(scratch.allocate_host(64), 6, 64);
  fill(on_device, 5, 64, stream);
  ten_requests(scratch);
  EXPECT_EQ(ten_requests(scratch).device.spilled_bytes, 0U);
  EXPECT_TRUE(holds(on_device, 64, 5, stream));
  EXPECT_TRUE(all_equal(on_host, 64, 6));
  scratch.reset();
  EXPECT_EQ(pool.stats().in_use_blocks, 1U);
}

// Each seed is a loop of nested scopes with random sizes and alignments, on a stream that is held.
TEST_P(Workspaces, AnySteadyLoopStopsSpillingAndNothingLiveOverlaps) {
  for (std::uint64_t seed = first_seed(); seed < first_seed() + seed_count(20); ++seed) {
    SCOPED_TRACE(seed);
    const Workspace scratch = make({.host_bytes = Random{seed}.size(12)});
    const Stall stall{stream};
    for (int cycle = 0; cycle < 3; ++cycle) {
      Random random{seed};
      std::vector<std::pair<Workspace::Scope, std::size_t>> scopes;
      std::vector<Range> live;
      const auto outermost = scratch.open();
      for (int step = 0; step < 60; ++step) {
        if (random.one_in(5)) scopes.emplace_back(scratch.open(), live.size());
        const std::size_t bytes = random.size(10);
        const std::size_t alignment = std::size_t{1} << random.below(random.one_in(8) ? 13 : 7);
        void* const memory = scratch.allocate_host(bytes, alignment);
        ASSERT_EQ(address(memory) % alignment, 0U);
        live.push_back({std::memset(memory, static_cast<int>(live.size()), bytes), bytes});
        if (scopes.empty() || !random.one_in(4)) continue;
        live.resize(scopes.back().second);
        scopes.pop_back();
      }
      for (std::size_t index = 0; index < live.size(); ++index) {
        ASSERT_TRUE(all_equal(live[index].data, live[index].bytes, static_cast<std::uint8_t>(index)));
      }
      ASSERT_TRUE(cycle == 0 || scratch.stats().host.spilled_bytes == 0);
    }
  }
}

TEST_P(Workspaces, AFailureInsideAScopeClosesItAndTheNextCycleWorks) {
  use_pool({.limit = 4 * mib});
  for (const bool spill : {false, true}) {
    const Workspace scratch = make({.device_bytes = 1024, .name = "solver", .spill = spill});
    const auto cycle = [&](std::size_t bytes) {
      const auto scope = scratch.open();
      fill(scratch.allocate_device(512), 1, 512, stream);
      fill(scratch.allocate_device(bytes), 2, bytes, stream);
    };
    for (const std::size_t bytes : {8 * mib, SIZE_MAX, SIZE_MAX - 600, SIZE_MAX / 2}) {
      EXPECT_ERROR(out_of_memory, cycle(bytes), spill ? "" : "\"solver\"", spill ? "" : "device_bytes");
      EXPECT_EQ(scratch.device_offset(), 0U);
      EXPECT_FALSE(Workspace::current());
      cycle(512);
    }
    EXPECT_EQ(scratch.stats().device.capacity_bytes, 1024U);
  }
}

TEST_P(Workspaces, AnArraysHostViewIsNotReusedWhileAQueuedCopyReadsIt) {
  constexpr std::size_t bytes = 1000;
  void* const target = pool.allocate(3 * bytes, stream);
  const Workspace scratch = make({.device_bytes = 4 * bytes, .host_bytes = 4 * bytes, .spill = false});
  Stall stall{stream};
  for (std::uint8_t slot = 0; slot < 3; ++slot) {
    const auto scope = scratch.open();
    Array<std::uint8_t> array{{bytes}, scratch};
    std::uint8_t* const host = array.write_host().data();
    std::fill_n(host, bytes, static_cast<std::uint8_t>(slot + 1));
    copy(offset(target, slot * bytes), host, bytes, stream);
  }
  stall.release();
  for (std::uint8_t slot = 0; slot < 3; ++slot) {
    EXPECT_TRUE(holds(offset(target, slot * bytes), bytes, static_cast<std::uint8_t>(slot + 1), stream));
  }
  pool.free(target, stream);
}

// A callback is work that Forebay queues without knowing what it touches, as a native copy is.
TEST_P(Workspaces, AnArraysHostSideIsNotReusedWhileUnseenWorkReadsIt) {
  alignas(64) std::uint8_t own[1024];
  for (void* const memory : {static_cast<void*>(own), static_cast<void*>(nullptr)}) {
    const Workspace scratch = make({.device_bytes = 1024, .host_bytes = sizeof own, .host_memory = memory});
    std::vector<int> seen;
    Stall stall{stream};
    for (int cycle = 0; cycle < 4; ++cycle) {
      const auto outer = scratch.open();
      const Array<int> array = cycle % 2 == 0 ? Array<int>{{1}} : Array<int>{{1}, {-1}};
      auto inner = scratch.open();
      int* const host = array.overwrite_host().data();
      inner.close();
      *host = cycle;
      stream.call([&seen, host] { seen.push_back(*host); });
    }
    stall.release();
    stream.synchronize();
    EXPECT_EQ(seen, (std::vector{0, 1, 2, 3}));
  }
}

TEST_P(Workspaces, HostScratchIsNotReusedWhileAQueuedCopyReadsIt) {
  constexpr std::size_t bytes = 1000;
  std::vector<std::uint8_t> own(4 * bytes);
  void* const target = pool.allocate(9 * bytes, stream);
  for (const WorkspaceOptions& options :
       {WorkspaceOptions{.host_bytes = own.size(), .spill = false},
        WorkspaceOptions{.host_bytes = own.size(), .host_memory = own.data()}}) {
    fill(target, 0, 9 * bytes, stream);
    const Workspace scratch = make(options);
    Stall stall{stream};
    for (std::uint8_t slot = 0; slot < 9;) {
      const auto outer = scratch.open();
      const std::uint8_t first = ++slot;
      const void* const kept = stage(scratch, first, offset(target, (slot - 1) * bytes), bytes);
      for (int round = 0; round < 2; ++round) {
        const auto inner = scratch.open();
        ++slot;
        stage(scratch, slot, offset(target, (slot - 1) * bytes), bytes);
      }
      EXPECT_TRUE(all_equal(kept, bytes, first));
    }
    stall.release();
    for (std::uint8_t slot = 1; slot <= 9; ++slot) {
      EXPECT_TRUE(holds(offset(target, (slot - 1) * bytes), bytes, slot, stream));
    }
  }
  pool.free(target, stream);
}

TEST_P(Workspaces, TheCallersMemoryIsUsedAsItIsAndWaitedForIfNothingMaySpill) {
  alignas(64) std::uint8_t own[256];
  void* const block = pool.allocate(512, stream);
  {
    const Workspace scratch = make({.device_bytes = 512,
                                    .host_bytes = sizeof own,
                                    .spill = false,
                                    .device_memory = block,
                                    .host_memory = own});
    lag(stream);
    for (const std::uint8_t value : {std::uint8_t{0}, std::uint8_t{1}}) {
      const auto scope = scratch.open();
      EXPECT_EQ(scratch.allocate_device(512), block);
      EXPECT_EQ(stage(scratch, value, offset(block, value * sizeof own), sizeof own), own);
    }
    EXPECT_EQ(pool.stats().in_use_blocks + pinned.stats().in_use_blocks, 1U);
  }
  EXPECT_TRUE(holds(block, 256, 0, stream));
  EXPECT_TRUE(holds(offset(block, 256), 256, 1, stream));
  expect_findings({Finding::Kind::overrun});
  EXPECT_ERROR(invalid_argument, make({.device_bytes = 513, .device_memory = block}), "past its block");
  EXPECT_ERROR(invalid_argument, make({.host_memory = own}), "host_bytes");
  if (!is_host()) {
    EXPECT_ERROR(invalid_argument, make({.host_bytes = 8, .host_memory = block}), "device memory");
  }
  pool.free(block, stream);
}

TEST_P(Workspaces, ContainersCanUseTheHostArena) {
  const Workspace scratch = make({.host_bytes = 4096, .name = "lists", .spill = false});
  WorkspaceResource resource{scratch};
  const auto scope = scratch.open();
  std::pmr::vector<int> values(100, 3, &resource);
  EXPECT_EQ(scratch.host_offset(), 400U);
  EXPECT_EQ(forebay::find(values.data())->label, "lists");
  EXPECT_THROW(values.resize(2000), std::bad_alloc);
  EXPECT_EQ(std::count(values.begin(), values.end(), 3), 100);
  EXPECT_NE(resource.allocate(0), resource.allocate(0));
  EXPECT_TRUE(resource == WorkspaceResource{scratch});
  EXPECT_FALSE(resource == WorkspaceResource{make({})});
}

TEST_P(Workspaces, BadRequestsAndOptionsAreExplained) {
  const Workspace scratch = make({.device_bytes = 256});
  EXPECT_EQ(scratch.allocate_device(0), nullptr);
  for (const std::size_t alignment : {0UL, 3UL, 96UL, 2 * gib}) {
    EXPECT_ERROR(invalid_argument, scratch.allocate_device(8, alignment), "power of two");
  }
  EXPECT_ERROR(invalid_argument, make({.headroom = -1}), "headroom");
  EXPECT_ERROR(invalid_argument, make({.headroom = std::numeric_limits<double>::quiet_NaN()}), "headroom");
  EXPECT_ERROR(invalid_argument, make({.host_bytes = 2, .max_bytes = 1}), "max_bytes");
  EXPECT_ERROR(out_of_memory, make({.device_bytes = 64, .host_bytes = SIZE_MAX}));
  EXPECT_ERROR(invalid_argument, Workspace{Stream::borrow(device, other.native_handle())}, "borrowed");
  EXPECT_ERROR(invalid_argument, WorkspaceOptions::parse("size=1"), "size", "device_bytes");
  EXPECT_ERROR(invalid_argument, WorkspaceOptions::parse("headroom=30%"), "headroom", "0.25");
  if (!is_host()) {
    EXPECT_ERROR(invalid_argument, (Workspace{stream, {.host_pool = pool}}), "pinned");
  }
}

}  // namespace
}  // namespace forebay::test
