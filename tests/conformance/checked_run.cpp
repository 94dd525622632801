// What a run of the suite in checked mode must find: the deliberate misuse, and nothing else.
#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>
#include <forebay/check.hpp>

#include <map>
#include <optional>
#include <set>
#include <string>

namespace forebay::test::checked_run {
namespace {

using Kinds = std::set<Finding::Kind>;
using enum Finding::Kind;

const std::map<std::string, Kinds> deliberate_misuse{
    {"AdoptedMemory.ARangeThatCannotBeTrackedIsRefusedAndNotDeleted", {overrun}},
    {"Allocation.ADoubleFreeIsRefusedAndTheBlockIsHandedOutOnce", {double_free}},
    {"CApi.WorksFromC", {double_free}},
    {"Copies.BadOperandsAreRefusedAndNothingIsWritten", {overrun, use_after_free}},
    {"Locks.ASecondFreeOfALockedBlockIsRefused", {double_free}},
    {"Properties.RandomCallsMatchTheModelUnderATightLimit", {double_free}},
    {"Properties.RandomCallsMatchTheModelWhenLittleMayBeIdleOrPending", {double_free}},
    {"Properties.RandomCallsMatchTheModelWithFewSizes", {double_free}},
    {"Properties.RandomCallsMatchTheModelWithRoomToGrow", {double_free}},
    {"Streams.ALaunchTouchesTheRangesThatItDeclaresInStreamOrder", {overrun}},
    {"Threads.OfTwoRacingFreesExactlyOneSucceeds", {double_free}},
    {"Workspaces.TheCallersMemoryIsUsedAsItIsAndWaitedForIfNothingMaySpill", {overrun}},
};

// These assert what checked mode changes by design. They still run and must cause no finding, but what they
// assert is judged only by the unchecked run.
const std::set<std::string> assume_no_checks{
    // That a block takes no more memory than its size.
    "ArraysInC.OneThatCppAdoptsAndLocksSurvivesItsDestructionAndACollect",
    "CApi.WorksFromC",
    "Locks.ArrayFiresFourCountersFollowALockedBlockThroughFreeAndCollect",
    "Pressure.FreePagesInGapsServeALargerRequest",
    "Pressure.GapsSmallerThanAPageAreBlamedWhenTheyAreAllThatIsFree",
    "Pressure.MemoryStillPendingOnAnotherStreamServesAnySize",
    "Pressure.TheWholeLimitCanBeUsedAndNoMore",
    "Release.InitialBytesAreReservedAtOnceAndServeARequest",
    "Threads.RequestsThatFitTogetherNeverFailWhileOtherThreadsRecover",
    // That a freed block is reused at once.
    "IdleMemory.SixtyFourThreadsOnAThousandStreamsWithNothingLiveHoldLittle",
    "StreamOrder.ABusyStreamReusesItsOwnFreesAtOnceUnlessTheCpuWritesTheMemory",
    "StreamOrder.ASmallPendingFreeDoesNotMakeALargeFinishedNeighbourPending",
    "StreamOrder.AStalledConsumerDoesNotMakeThePoolSwallowTheDevice",
    "StreamOrder.AWarmLoopOnOneStreamMakesNoDriverCall",
    "StreamOrder.AWarmLoopThatHandsBlocksBetweenStreamsTakesNoMoreMemory",
    "StreamOrder.SynchronisingAStreamGivesItsFreesToOthersWithoutGrowth",
    // That scratch allocations are neighbours.
    "Arrays.InAWorkspaceTheHostSideIsAllocatedByTheFirstHostRead",
    "Workspaces.ScopesNestAndRewindBothSides",
};

// It fills a limit to the byte, so with guards it would wait for the stream that it holds.
constexpr std::string_view cannot_run = "Pressure.AHeldStreamIsNotWaitedForWhenOtherMemoryWouldDoOrNoneWould";

std::string name_without_target(const testing::TestInfo& test) {
  const std::string name = test.name();
  return std::string{test.test_suite_name()} + "." + name.substr(0, name.find('/'));
}

class CheckedRun final : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& test) override {
    if (!checking()) return;
    if (name_without_target(test) == cannot_run) GTEST_SKIP() << "guards take memory";
    if (assume_no_checks.contains(name_without_target(test))) {
      ignorer_.emplace(testing::ScopedFakeTestPartResultReporter::INTERCEPT_ALL_THREADS, &ignored_);
    }
  }

  void OnTestEnd(const testing::TestInfo& test) override {
    ignorer_.reset();
    const auto misuse = deliberate_misuse.find(name_without_target(test));
    const Kinds allowed = misuse != deliberate_misuse.end() ? misuse->second : Kinds{};
    for (const Finding& each : take_findings()) {
      // A pool takes its live blocks with it, which many tests rely on.
      EXPECT_TRUE(each.kind == leak || allowed.contains(each.kind)) << each.report;
    }
  }

  testing::TestPartResultArray ignored_;
  std::optional<testing::ScopedFakeTestPartResultReporter> ignorer_;
};

const bool listening = (testing::UnitTest::GetInstance()->listeners().Append(new CheckedRun), true);

}  // namespace
}  // namespace forebay::test::checked_run
