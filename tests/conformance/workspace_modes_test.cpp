// Cyclic workspaces, and arrays that move between scopes.
#include <forebay/forebay.h>

#include <array>
#include <cstring>
#include <deque>
#include <optional>
#include <thread>
#include <vector>

#include "conformance/workspaces.hpp"
#include "support/random.hpp"
#include "support/streams.hpp"

namespace forebay::test {
namespace {

class WorkspaceModes : public WithWorkspacePools {
 public:
  /// In the current workspace, with `value` in every byte of one side.
  static Array<std::uint8_t> filled(std::size_t bytes, std::uint8_t value, Side side = Side::device) {
    Array<std::uint8_t> array{{bytes}};
    void* const data = array.data(side, Access::overwrite);
    if (side == Side::host) std::memset(data, value, bytes);
    if (side == Side::device) fill(data, value, bytes, array.stream());
    return array;
  }
  static testing::AssertionResult has(const Array<std::uint8_t>& array, std::uint8_t value) {
    return all_equal(array.read_host().data(), array.size(), value);
  }
};
INSTANTIATE_TEST_SUITE_P(, WorkspaceModes, testing::ValuesIn(device_targets()), target_name);

TEST_P(WorkspaceModes, ACyclicWorkspacesArrayLastsUntilItsSlotsNextTurn) {
  const Workspace ring =
      make(WorkspaceOptions::parse("name=ring,slots=3,device_bytes=12KiB,host_bytes=12KiB"));
  std::vector<Array<std::uint8_t>> batches;
  for (std::uint8_t cycle = 0; cycle < 8; ++cycle) {
    const auto scope = ring.open();
    batches.push_back(filled(1000, cycle));
    for (std::uint8_t earlier = 0; earlier <= cycle; ++earlier) {
      ASSERT_EQ(batches[earlier].valid(), cycle - earlier < 3);
      // The host side is first used two cycles late, and must come from the array's own slot.
      EXPECT_TRUE(cycle - earlier != 2 || has(batches[earlier], earlier));
    }
  }
  EXPECT_TRUE(has(batches.back(), 7));
  EXPECT_ERROR(invalid_state, batches[0].read_host(), "ring", "slot");
  const ArenaStats stats = ring.stats().device;
  EXPECT_EQ(stats.capacity_bytes, 12 * kib);
  EXPECT_EQ(stats.offset_bytes, 3 * 1064U);
  EXPECT_EQ(stats.total_spilled_bytes, 0U);
}

TEST_P(WorkspaceModes, InACyclicWorkspaceAnInnerScopeRewindsAndAResetBeginsACycle) {
  const Workspace ring = make({.device_bytes = 8 * kib, .host_bytes = 8 * kib, .slots = 2});
  auto outer = ring.open();
  const auto lasting = filled(64, 1);
  const auto inner = ring.open();
  const auto brief = filled(64, 2);
  outer.close();
  EXPECT_FALSE(brief.valid());
  EXPECT_EQ(ring.device_offset(), 128U);
  ring.reset();
  EXPECT_TRUE(has(lasting, 1));
  ring.reset();
  EXPECT_FALSE(lasting.valid());
  EXPECT_EQ(ring.device_offset(), 0U);
}

TEST_P(WorkspaceModes, OneLearningCycleSizesEverySlot) {
  const Workspace ring = make({.learning_cycles = 1, .slots = 20});
  for (int cycle = 0; cycle < 60; ++cycle) {
    const auto scope = ring.open();
    static_cast<void>(ring.allocate_device(1280));
  }
  const ArenaStats stats = ring.stats().device;
  EXPECT_EQ(stats.total_spilled_bytes, 1280U);
  EXPECT_EQ(stats.capacity_bytes, 20 * 1280U);
  EXPECT_EQ(stats.peak_bytes, stats.capacity_bytes);
}

TEST_P(WorkspaceModes, SlotsDivideTheCallersMemoryAndStayInsideIt) {
  alignas(64) std::array<std::byte, 1000> memory{};
  const Workspace ring =
      make({.host_bytes = memory.size(), .spill = false, .host_memory = memory.data(), .slots = 3});
  for (std::size_t cycle = 0; cycle < 5; ++cycle) {
    const auto scope = ring.open();
    EXPECT_EQ(ring.allocate_host(320), &memory[cycle % 3 * 320]);
    EXPECT_ERROR(out_of_memory, ring.allocate_host(1), "host_bytes");
  }
  EXPECT_ERROR(invalid_argument, make({.slots = 0}), "slots");
  EXPECT_ERROR(invalid_argument, make({.slots = 1025}), "1024");
}

TEST_P(WorkspaceModes, AnArrayMovesOutOneScopeAtATimeAndThenToThePool) {
  const Workspace first = make({.device_bytes = 64 * kib, .host_bytes = 64 * kib});
  const Workspace second = make({.device_bytes = 64 * kib, .host_bytes = 64 * kib});
  std::deque<Workspace::Scope> scopes;
  const std::vector<Workspace> nesting{first, first, second, first, second};
  for (const Workspace& each : nesting) scopes.push_back(each.open());
  const auto array = filled(1000, 5);
  for (std::size_t depth = nesting.size(); depth > 0; --depth) {
    EXPECT_EQ(array.workspace(), nesting[depth - 1]);
    array.move_to_outer_scope();
    scopes.pop_back();
    for (const Workspace& each : {first, second}) {
      const auto reuse = each.open();
      static_cast<void>(filled(8000, 9));
    }
    ASSERT_TRUE(array.valid());
  }
  EXPECT_EQ(array.workspace(), std::nullopt);
  EXPECT_EQ(array.stats().downloads, 0U);
  EXPECT_TRUE(has(array, 5));
}

TEST_P(WorkspaceModes, MovingAResultOutKeepsNoneOfTheInnerScopesTemporaries) {
  const Workspace scratch = make({.device_bytes = 64 * kib, .host_bytes = 64 * kib});
  auto outer = scratch.open();
  std::vector<Array<std::uint8_t>> results;
  for (std::uint8_t step = 0; step < 20; ++step) {
    const auto inner = scratch.open();
    static_cast<void>(filled(30 * kib, 99));
    results.push_back(filled(100, step, Side::host));
    results.back().move_to_outer_scope();
  }
  EXPECT_EQ(scratch.device_offset(), 0U);
  for (std::uint8_t step = 0; step < 20; ++step) EXPECT_TRUE(has(results[step], step));
  outer.close();
  EXPECT_FALSE(results[0].valid());
}

TEST_P(WorkspaceModes, AMoveBetweenStreamsFollowsTheOldStreamAndHoldsItsReuseBack) {
  const Workspace near = make({.device_bytes = 64 * kib});
  const Workspace far = make({.device_bytes = 64 * kib}, other);
  for (const Stream& late : {stream, other}) {
    const auto outer = far.open();
    auto inner = near.open();
    lag(late);
    const auto array = filled(4096, late == stream ? 1 : 2);
    array.move_to(far);
    inner.close();
    const auto reuse = near.open();
    static_cast<void>(filled(4096, 9));
    EXPECT_EQ(array.stream(), other);
    EXPECT_TRUE(has(array, late == stream ? 1 : 2));
  }
}

TEST_P(WorkspaceModes, AMoveThatCannotBeMadeLeavesTheArrayAndTheTargetAsTheyWere) {
  const Workspace small = make({.device_bytes = 256, .host_bytes = 256, .spill = false});
  const Workspace scratch = make({});
  const auto scope = scratch.open();
  const auto array = filled(1000, 3);
  EXPECT_ERROR(out_of_memory, array.move_to(small), "device_bytes");
  std::thread{[&] { EXPECT_ERROR(invalid_state, array.move_to_outer_scope(), "another thread"); }}.join();
  EXPECT_EQ(small.device_offset(), 0U);
  EXPECT_EQ(array.workspace(), scratch);
  EXPECT_TRUE(has(array, 3));
}

TEST_P(WorkspaceModes, CMovesArraysToo) {
  const Workspace scratch = make({});
  const Array<int> array{{2}, {1, 2}, {pool, other}, {.host_pool = pinned}};
  {
    const auto scope = scratch.open();
    EXPECT_EQ(forebay_array_move_to_workspace(array.c_handle(), nullptr), FOREBAY_ERROR_INVALID_ARGUMENT);
    ASSERT_EQ(forebay_array_move_to_workspace(array.c_handle(), scratch.c_handle()), FOREBAY_OK);
    EXPECT_EQ(array.workspace(), scratch);
    ASSERT_EQ(forebay_array_move_to_outer_scope(array.c_handle()), FOREBAY_OK);
  }
  EXPECT_EQ(array.at(1), 2);
}

TEST_P(WorkspaceModes, RandomScopesMovesAndCyclesKeepEveryLiveArraysValues) {
  for (std::uint64_t seed = first_seed(); seed < first_seed() + seed_count(3); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Random random{seed};
    const std::vector<Workspace> workspaces{
        make({.device_bytes = 4 * kib, .host_bytes = 4 * kib}), make({.slots = 3}, other),
        make({.device_bytes = 8 * mib, .host_bytes = 8 * mib, .spill = false, .slots = 2})};
    std::deque<Workspace::Scope> scopes;
    std::vector<std::pair<Array<std::uint8_t>, std::uint8_t>> arrays;
    for (int step = 0; step < 300; ++step) {
      std::erase_if(arrays, [](const auto& each) { return !each.first.valid(); });
      const Workspace& workspace = workspaces[random.below(workspaces.size())];
      const std::size_t action = random.below(8);
      if (scopes.empty() || (action == 0 && scopes.size() < 5)) {
        scopes.push_back(workspace.open());
      } else if (action <= 1) {
        scopes.pop_back();
      } else if (action <= 3 || arrays.empty()) {
        const auto value = static_cast<std::uint8_t>(step);
        arrays.emplace_back(filled(1 + random.below(2000), value, action == 2 ? Side::host : Side::device),
                            value);
      } else {
        const auto& [array, value] = arrays[random.below(arrays.size())];
        if (action == 4) array.move_to(workspace);
        if (action == 5) array.move_to_outer_scope();
        ASSERT_TRUE(action < 6 || has(array, value));
      }
    }
    for (const auto& [array, value] : arrays) EXPECT_TRUE(!array.valid() || has(array, value));
  }
}

}  // namespace
}  // namespace forebay::test
