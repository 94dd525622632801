#include "base/biased_ref_count.hpp"

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <barrier>
#include <deque>
#include <thread>
#include <vector>

namespace forebay::test {
namespace {

using detail::BiasedRefCount;
using detail::LocalRefCount;

LocalRefCount* take_leased(BiasedRefCount& count) {
  return count.retain_biased(detail::this_thread(), LocalRefCount::Kind::pool);
}

/// True for the last reference.
bool drop_leased(BiasedRefCount& count, LocalRefCount* local_count) {
  return (local_count == nullptr || local_count->release_local(detail::this_thread())) && count.release();
}

TEST(BiasedRefCounts, AnEmptyLocalCountDoesNotKeepItsObject) {
  BiasedRefCount count;
  EXPECT_FALSE(drop_leased(count, take_leased(count)));
  LocalRefCount* const local_count = take_leased(count);
  ASSERT_NE(local_count, nullptr);
  EXPECT_FALSE(drop_leased(count, local_count));
  std::thread{[&] { EXPECT_FALSE(drop_leased(count, take_leased(count))); }}.join();
  EXPECT_TRUE(count.release());
  EXPECT_FALSE(count.try_retain());
}

TEST(BiasedRefCounts, LocalReferencesOutlastSharedOnesAndMayEndOnAnyThread) {
  BiasedRefCount count;
  std::array<LocalRefCount*, 4> taken{};
  std::thread{[&] {
    for (LocalRefCount*& each : taken) each = take_leased(count);
  }}.join();
  EXPECT_FALSE(drop_leased(count, taken[0]) || drop_leased(count, taken[1]) || count.release());
  count.retain();
  EXPECT_FALSE(count.release() || drop_leased(count, taken[2]));
  EXPECT_TRUE(drop_leased(count, taken[3]));
}

TEST(BiasedRefCounts, AThreadCanCountMoreObjectsThanItsTableHasSlots) {
  std::deque<BiasedRefCount> counts(200);
  std::vector<std::array<LocalRefCount*, 2>> taken;
  taken.reserve(counts.size());
  for (BiasedRefCount& each : counts) taken.push_back({take_leased(each), take_leased(each)});
  for (std::size_t index = 0; index < counts.size(); ++index) {
    EXPECT_FALSE(counts[index].release() || drop_leased(counts[index], taken[index][0]));
    EXPECT_TRUE(drop_leased(counts[index], taken[index][1]));
  }
}

TEST(BiasedRefCounts, ExactlyOneReleaseIsTheLastWhenRevocationRacesWithCounting) {
  constexpr int threads = 3;
  struct Object {
    BiasedRefCount count;
    std::array<LocalRefCount*, threads> passed{};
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
      BiasedRefCount& count = each.count;
      EXPECT_FALSE(drop_leased(count, take_leased(count)));
      each.passed[thread] = take_leased(count);
      together.arrive_and_wait();
      EXPECT_FALSE(count.release());
      // As a buffer's holder does, who asks for its stream and makes another there.
      for (int round = 0; round < 20; ++round) {
        count.retain();
        LocalRefCount* const local_count = take_leased(count);
        EXPECT_FALSE(count.release() || drop_leased(count, local_count));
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
