#include "base/fork.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "base/immortal.hpp"

namespace forebay::test {
namespace {

/// Takes no lock, and lingers so that another fork can catch up.
struct OverlapCounter final : detail::ForkParticipant {
  OverlapCounter() { register_for_fork(detail::ForkStage::devices); }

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

struct ForkSignal final : detail::ForkParticipant {
  ForkSignal() { register_for_fork(detail::ForkStage::devices); }

  void before_fork() noexcept override {
    mutex.lock();
    forking = true;
    forking.notify_all();
  }
  void after_fork(bool /*in_child*/) noexcept override { mutex.unlock(); }

  std::mutex mutex;
  std::atomic<bool> forking;
  std::atomic<bool> building;
};

/// Its constructor cannot end while a fork has the participants stopped.
struct BuiltDuringAFork {
  BuiltDuringAFork() {
    auto& signal = detail::immortal<ForkSignal>();
    signal.forking = false;
    signal.building = true;
    signal.building.notify_all();
    signal.forking.wait(false);
    const std::lock_guard guard{signal.mutex};
    whole = true;
  }

  bool whole = false;
};

TEST(Immortal, AChildHasOneThatAnotherThreadWasMakingAtTheFork) {
  const auto& signal = detail::immortal<ForkSignal>();
  // Detached, or ThreadSanitizer would report it as leaked in the child.
  std::thread{[] { static_cast<void>(detail::immortal<BuiltDuringAFork>()); }}.detach();
  signal.building.wait(false);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(detail::immortal<BuiltDuringAFork>().whole ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace forebay::test
