#include "base/fork.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "base/immortal.hpp"

namespace forebay::test {
namespace {

/// Takes no lock, and lingers so that another fork can catch up.
struct OverlapCounter final : detail::ForkParticipant {
  OverlapCounter() { join_forks(detail::ForkStage::devices); }

  void before_fork() noexcept override {
    ++forks;
    if (++stopped > 1) ++overlaps;
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
  }
  void after_fork(bool /*in_child*/) noexcept override { --stopped; }

  std::atomic<int> forks;
  std::atomic<int> stopped;
  std::atomic<int> overlaps;
};

TEST(ForkHandlers, OfTwoThreadsNeverRunAtOnce) {
  const auto& counter = detail::immortal<OverlapCounter>();
  const auto fork_and_wait = [] {
    const pid_t child = fork();
    if (child == 0) _exit(0);
    EXPECT_EQ(waitpid(child, nullptr, 0), child);
  };
  std::thread other{fork_and_wait};
  fork_and_wait();
  other.join();
  EXPECT_EQ(counter.forks, 2);
  EXPECT_EQ(counter.overlaps, 0);
}

}  // namespace
}  // namespace forebay::test
