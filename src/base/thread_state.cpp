#include "base/thread_state.hpp"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <mutex>
#include <thread>

#include "base/fail.hpp"
#include "base/fork.hpp"
#include "base/immortal.hpp"
#include "base/options.hpp"
#include "base/sanitizers.hpp"
#include "base/spin_lock.hpp"

namespace forebay::detail {

[[gnu::tls_model("initial-exec")]] __thread ThreadState* current_thread;

namespace {

constexpr std::size_t records_in_reserve = 64;
constexpr std::chrono::milliseconds pause_without_a_record{10};

bool membarrier(int command) noexcept {
  return syscall(SYS_membarrier, command, 0, 0) == 0;
}

bool enable_membarrier() noexcept {
  bool wanted = true;
  succeeds([&] { wanted = process_options().system_membarrier; });
#ifndef __SANITIZE_THREAD__
  // ThreadSanitizer cannot see the atomics of an uninstrumented build, and annotating the fast paths would
  // slow them.
  wanted = wanted && !under_thread_sanitizer();
#endif
  return wanted && membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

void retire_thread(void* record) {
  auto& state = *static_cast<ThreadState*>(record);
  FOREBAY_ASSERT(state.in_rcu_read.load() == 0);
  state.cache_key = state.fast_path_key = 0;
  state.caches.reset();
  set_root(state.label, 0);
  state.group = nullptr;
  state.kernel_tid = 0;
  state.last_error.clear();
  state.last_error_lost = false;
  {
    const std::lock_guard guard{state.scopes_lock};
    state.scopes.clear();
  }
  current_thread = nullptr;
  state.taken.store(false, std::memory_order_release);
}

class Threads final : ForkParticipant {
 public:
  Threads() {
    // A key's destructor runs after those of thread_local objects, which may still free blocks.
    pthread_key_create(&exit_key_, retire_thread);
    register_for_fork(ForkStage::threads);
  }

  ThreadState& add() {
    ThreadState* const vacant = take_vacant();
    return occupy(vacant != nullptr ? *vacant : link(*new ThreadState{}));
  }

  ThreadState& add_without_fail() noexcept {
    for (bool warned = false; !succeeds([&] { add(); }); warned = true) {
      if (const std::size_t next = reserve_used_++; next < reserve_.size())
        return occupy(link(reserve_[next]));
      if (!warned)
        warn("the host has no memory for a new thread's record; it waits for some, or for a thread to end");
      std::this_thread::sleep_for(pause_without_a_record);
    }
    return *current_thread;
  }

  [[nodiscard]] ThreadState* first() const noexcept { return first_.load(); }

  const void* callback_stream_of(int kernel_tid) noexcept {
    for (ThreadState* each = first_.load(); each != nullptr; each = each->next) {
      if (each->kernel_tid == kernel_tid) return each->callback_stream;
    }
    return nullptr;
  }

  void rcu_synchronize() noexcept {
    if (has_membarrier_ && !membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
      // A sandbox that was entered after the probe forbids the call. No processor buffers a store for this
      // long.
      std::this_thread::sleep_for(std::chrono::milliseconds{10});
    }
    for (ThreadState* each = first_.load(); each != nullptr; each = each->next) {
      // Adding 0 is the writer's half of the fallback fence.
      for (BackOff back_off; each->in_rcu_read.fetch_add(0) != 0;) back_off.pause();
    }
  }

 private:
  ThreadState* take_vacant() noexcept {
    for (ThreadState* each = first_.load(); each != nullptr; each = each->next) {
      if (!each->taken.load(std::memory_order_relaxed) && !each->taken.exchange(true)) return each;
    }
    return nullptr;
  }

  ThreadState& link(ThreadState& fresh) noexcept {
    fresh.needs_reader_fence = !has_membarrier_;
    fresh.taken = true;
    fresh.next = first_.load();
    while (!first_.compare_exchange_weak(fresh.next, &fresh)) {
    }
    return fresh;
  }

  ThreadState& occupy(ThreadState& state) const noexcept {
    FOREBAY_ASSERT(current_thread == nullptr && state.cache_key == 0 && state.fast_path_key == 0);
    pthread_setspecific(exit_key_, &state);
    state.kernel_tid = gettid();
    current_thread = &state;
    return state;
  }

  void before_fork() noexcept override {}
  void after_fork(bool in_child) noexcept override {
    if (!in_child) return;
    for (ThreadState* each = first_.load(); each != nullptr; each = each->next) {
      each->in_rcu_read = 0;
      each->kernel_tid = each == current_thread ? gettid() : 0;
    }
  }

  std::array<ThreadState, records_in_reserve> reserve_;
  std::atomic<std::size_t> reserve_used_{};
  const bool has_membarrier_ = enable_membarrier();
  pthread_key_t exit_key_{};
  std::atomic<ThreadState*> first_{};
};

}  // namespace

ThreadState& register_thread() noexcept {
  return immortal<Threads>().add_without_fail();
}

ThreadState& register_thread_or_throw() {
  return immortal<Threads>().add();
}

ThreadState* first_thread() noexcept {
  return immortal<Threads>().first();
}

const void* callback_stream_of(int kernel_tid) noexcept {
  return immortal<Threads>().callback_stream_of(kernel_tid);
}

void rcu_synchronize() noexcept {
  FOREBAY_ASSERT(current_thread == nullptr || current_thread->in_rcu_read.load() == 0);
  immortal<Threads>().rcu_synchronize();
}

}  // namespace forebay::detail
