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
    if (this_thread().needs_reader_fence) GTEST_SKIP() << "no thread is favoured without membarrier";
    const std::lock_guard guard{lock};
    lock.bias_to_caller();
  }

  bool is_biased() {
    if (!lock.try_lock_biased(current_thread)) return false;
    lock.unlock_biased();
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

TEST_F(PoolLockTest, AnotherThreadRevokesTheBiasUntilTheOwnerHasHadALongRun) {
  EXPECT_TRUE(is_biased());
  std::thread{[&] {
    EXPECT_FALSE(is_biased());
    take_turns(1);
  }}.join();
  take_turns(PoolLock::acquisitions_to_rebias - 1);
  EXPECT_FALSE(is_biased());
  take_turns(1);
  EXPECT_TRUE(is_biased());
}

TEST_F(PoolLockTest, AClearedBiasDoesNotReturn) {
  lock.lock_by_spinning();
  lock.clear_bias();
  lock.unlock();
  take_turns(2 * PoolLock::acquisitions_to_rebias);
  EXPECT_FALSE(is_biased());
}

TEST_F(PoolLockTest, NoUpdateIsLostWhileAnotherThreadKeepsRevokingTheBias) {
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
    if (!invited && is_biased()) {
      invited = true;
      invited.notify_one();
    }
  }
  visitor.join();
  EXPECT_EQ(std::uint64_t{taken}, own_turns + std::uint64_t{visits} * turns_a_visit);
}

}  // namespace
}  // namespace forebay::detail
