#include "base/fork.hpp"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <mutex>

namespace forebay::detail {
namespace {

constexpr std::size_t stage_count = static_cast<std::size_t>(ForkStage::labels) + 1;

// Joining takes no lock, since a participant may be made while an earlier stage's lock is held.
std::array<std::atomic<ForkParticipant*>, stage_count> participants;
// Since glibc 2.36, two threads that fork run their handlers at once.
std::mutex one_fork_at_a_time;
// Those that `before_fork` reached.
std::array<ForkParticipant*, stage_count> stopped;
std::atomic<std::uint32_t> depth;

}  // namespace

struct ForkHandlers {
  static void stop() {
    one_fork_at_a_time.lock();
    for (std::size_t stage = 0; stage < stage_count; ++stage) {
      stopped[stage] = participants[stage].load();
      for (auto* each = stopped[stage]; each != nullptr; each = each->next_) each->before_fork();
    }
  }

  static void resume(bool in_child) {
    if (in_child) ++depth;
    for (std::size_t stage = stage_count; stage-- > 0;) {
      for (auto* each = stopped[stage]; each != nullptr; each = each->next_) each->after_fork(in_child);
    }
    one_fork_at_a_time.unlock();
  }
};

namespace {

[[gnu::constructor]] void install_fork_handlers() {
  pthread_atfork(ForkHandlers::stop, [] { ForkHandlers::resume(false); }, [] { ForkHandlers::resume(true); });
}

}  // namespace

void ForkParticipant::join_forks(ForkStage stage) noexcept {
  auto& head = participants[static_cast<std::size_t>(stage)];
  next_ = head.load();
  while (!head.compare_exchange_weak(next_, this)) {
  }
}

std::uint32_t fork_depth() noexcept {
  return depth.load(std::memory_order_relaxed);
}

}  // namespace forebay::detail
