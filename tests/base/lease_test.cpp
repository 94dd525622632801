#include "base/lease.hpp"

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <barrier>
#include <deque>
#include <thread>
#include <vector>

namespace forebay::test {
namespace {

using detail::LeasableCount;
using detail::Lease;

Lease* take_leased(LeasableCount& count) {
  return count.retain_on_lease(detail::this_thread(), Lease::Kind::pool);
}

/// True for the last reference.
bool drop_leased(LeasableCount& count, Lease* lease) {
  return (lease == nullptr || lease->hand_back(detail::this_thread())) && count.release();
}

TEST(Leases, OneWithNothingOnItDoesNotKeepItsObject) {
  LeasableCount count;
  EXPECT_FALSE(drop_leased(count, take_leased(count)));
  Lease* const lease = take_leased(count);
  ASSERT_NE(lease, nullptr);
  EXPECT_FALSE(drop_leased(count, lease));
  std::thread{[&] { EXPECT_FALSE(drop_leased(count, take_leased(count))); }}.join();
  EXPECT_TRUE(count.release());
  EXPECT_FALSE(count.try_retain());
}

TEST(Leases, LeasedReferencesOutlastThePlainOnesAndMayEndOnAnyThread) {
  LeasableCount count;
  std::array<Lease*, 4> taken{};
  std::thread{[&] {
    for (Lease*& each : taken) each = take_leased(count);
  }}.join();
  EXPECT_FALSE(drop_leased(count, taken[0]) || drop_leased(count, taken[1]) || count.release());
  count.retain();
  EXPECT_FALSE(count.release() || drop_leased(count, taken[2]));
  EXPECT_TRUE(drop_leased(count, taken[3]));
}

TEST(Leases, AThreadCanCountMoreObjectsThanItHasPlacesFor) {
  std::deque<LeasableCount> counts(200);
  std::vector<std::array<Lease*, 2>> taken;
  taken.reserve(counts.size());
  for (LeasableCount& each : counts) taken.push_back({take_leased(each), take_leased(each)});
  for (std::size_t index = 0; index < counts.size(); ++index) {
    EXPECT_FALSE(counts[index].release() || drop_leased(counts[index], taken[index][0]));
    EXPECT_TRUE(drop_leased(counts[index], taken[index][1]));
  }
}

TEST(Leases, ExactlyOneReleaseIsTheLastWhenRecallsRaceWithTakingAndDropping) {
  constexpr int threads = 3;
  struct Object {
    LeasableCount count;
    std::array<Lease*, threads> passed{};
    std::atomic<int> holders{threads};
    std::atomic<int> ends{};
  };
  std::deque<Object> objects(300);
  for (Object& each : objects) {
    for (int more = 1; more < threads; ++more) each.count.retain();
  }
  std::barrier together{threads};
  const auto work = [&](int thread) {
    for (Object& each : objects) {
      LeasableCount& count = each.count;
      EXPECT_FALSE(drop_leased(count, take_leased(count)));
      each.passed[thread] = take_leased(count);
      together.arrive_and_wait();
      EXPECT_FALSE(count.release());
      // As a buffer's holder does, who asks for its stream and makes another there.
      for (int round = 0; round < 20; ++round) {
        count.retain();
        Lease* const lease = take_leased(count);
        EXPECT_FALSE(count.release() || drop_leased(count, lease));
      }
      --each.holders;
      if (!drop_leased(count, each.passed[(thread + 1) % threads])) continue;
      EXPECT_EQ(each.holders, 0);
      ++each.ends;
    }
  };
  std::vector<std::jthread> workers;
  workers.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) workers.emplace_back(work, thread);
  workers.clear();
  for (const Object& each : objects) ASSERT_EQ(each.ends, 1);
}

}  // namespace
}  // namespace forebay::test
