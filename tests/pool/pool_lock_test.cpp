#include "pool/pool_lock.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <mutex>
#include <thread>

namespace forebay::detail {
namespace {

class PoolLockTest : public testing::Test {
 protected:
  void SetUp() override {
    if (this_thread().fences_itself) GTEST_SKIP() << "no thread is favoured without membarrier";
    const std::lock_guard guard{lock};
    lock.favour_caller();
  }

  bool is_favoured() {
    if (!lock.try_as_favourite(current_thread)) return false;
    lock.unlock_as_favourite();
    return true;
  }

  void take_turns(std::uint32_t turns) {
    for (; turns != 0; --turns) {
      const std::lock_guard guard{lock};
      taken = taken + 1;
    }
  }

  PoolLock lock;
  volatile std::uint64_t taken{};
};

TEST_F(PoolLockTest, AVisitorSuspendsTheFavourUntilTheFavouriteHasHadALongRun) {
  EXPECT_TRUE(is_favoured());
  std::thread{[&] {
    EXPECT_FALSE(is_favoured());
    take_turns(1);
  }}.join();
  take_turns(PoolLock::turns_to_regain - 1);
  EXPECT_FALSE(is_favoured());
  take_turns(1);
  EXPECT_TRUE(is_favoured());
}

TEST_F(PoolLockTest, ADismissedFavouriteStaysSo) {
  lock.lock_by_spinning();
  lock.dismiss_favourite();
  lock.unlock();
  take_turns(2 * PoolLock::turns_to_regain);
  EXPECT_FALSE(is_favoured());
}

TEST_F(PoolLockTest, NoTurnIsLostWhileAVisitorKeepsInterruptingTheFavourite) {
  constexpr std::uint32_t visits = 100;
  constexpr std::uint32_t turns_a_visit = 100;
  std::atomic<bool> invited{};
  std::atomic<bool> done{};
  std::thread visitor{[&] {
    for (std::uint32_t visit = 0; visit < visits; ++visit) {
      invited.wait(false);
      take_turns(turns_a_visit);
      invited = false;
    }
    done = true;
  }};
  std::uint64_t own_turns = 0;
  for (; !done; own_turns += turns_a_visit) {
    take_turns(turns_a_visit);
    if (!invited && is_favoured()) {
      invited = true;
      invited.notify_one();
    }
  }
  visitor.join();
  EXPECT_EQ(std::uint64_t{taken}, own_turns + std::uint64_t{visits} * turns_a_visit);
}

}  // namespace
}  // namespace forebay::detail
