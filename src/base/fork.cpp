#include "base/fork.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <mutex>
#include <thread>

namespace forebay::detail {
namespace {

constexpr std::size_t stage_count = static_cast<std::size_t>(ForkStage::innermost) + 1;

// Registration takes no lock, since a participant may be constructed while an earlier stage's lock is held.
std::array<std::atomic<ForkParticipant*>, stage_count> participants;
// Since glibc 2.36, two threads that fork run their handlers at once.
std::mutex one_fork_at_a_time;
// The participants whose `before_fork` has run.
std::array<ForkParticipant*, stage_count> stopped;
std::atomic<std::uint32_t> depth;
// The number of `ForkInhibitor`, or `forking`.
std::atomic<int> inhibitors;
constexpr int forking = -1;

void pause_briefly() noexcept {
  std::this_thread::sleep_for(std::chrono::microseconds{100});
}

}  // namespace

struct ForkHandlers {
  static void stop() {
    one_fork_at_a_time.lock();
    // An inhibiting thread may need a participant's lock, so the fork must not wait while it holds those.
    while (!try_to_stop()) pause_briefly();
  }

  static bool try_to_stop() {
    for (std::size_t stage = 0; stage < stage_count; ++stage) {
      stopped[stage] = participants[stage].load();
      for (auto* each = stopped[stage]; each != nullptr; each = each->next_) each->before_fork();
    }
    if (int none = 0; inhibitors.compare_exchange_strong(none, forking)) {
      // A participant that has registered meanwhile could be copied with its lock held.
      if (std::equal(stopped.begin(), stopped.end(), participants.begin())) return true;
      inhibitors = 0;
    }
    release(false);
    return false;
  }

  static void resume(bool in_child) {
    if (in_child) ++depth;
    inhibitors = 0;
    release(in_child);
    one_fork_at_a_time.unlock();
  }

  static void release(bool in_child) {
    for (std::size_t stage = stage_count; stage-- > 0;) {
      for (auto* each = stopped[stage]; each != nullptr; each = each->next_) each->after_fork(in_child);
    }
  }
};

namespace {

[[gnu::constructor]] void install_fork_handlers() {
  pthread_atfork(ForkHandlers::stop, [] { ForkHandlers::resume(false); }, [] { ForkHandlers::resume(true); });
}

}  // namespace

void ForkParticipant::register_for_fork(ForkStage stage) noexcept {
  auto& head = participants[static_cast<std::size_t>(stage)];
  next_ = head.load();
  while (!head.compare_exchange_weak(next_, this)) {
  }
}

ForkInhibitor::ForkInhibitor() noexcept {
  for (int others = inhibitors.load();;) {
    if (others == forking) {
      pause_briefly();
      others = inhibitors.load();
    } else if (inhibitors.compare_exchange_weak(others, others + 1)) {
      return;
    }
  }
}

ForkInhibitor::~ForkInhibitor() {
  --inhibitors;
}

std::uint32_t fork_depth() noexcept {
  return depth.load(std::memory_order_relaxed);
}

}  // namespace forebay::detail
