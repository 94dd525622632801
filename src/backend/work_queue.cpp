#include "backend/work_queue.hpp"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <system_error>
#include <utility>

#include "base/bytes.hpp"
#include "base/fail.hpp"
#include "base/fork.hpp"
#include "base/immortal.hpp"
#include "base/thread_state.hpp"
#include "base/virtual_memory.hpp"

namespace forebay::detail {
namespace {

// Starting a thread takes tens of microseconds, which is nothing beside a pause of this length.
constexpr std::chrono::milliseconds linger{500};

// Detached, so that exit never waits for a held stream. Returns an error number.
int start_thread(void* (*body)(void*), void* argument) noexcept {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  // Under `ulimit -v`, a thousand stacks of the usual 8 MiB would take every address.
  const std::size_t stack = std::clamp(address_budget() / 512, 512 * kib, 8 * mib);
  pthread_attr_setstacksize(&attributes, align_down(stack, 64 * kib));
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, body, argument);
  pthread_attr_destroy(&attributes);
  return error;
}

}  // namespace

/// Lends threads to the queues that can run. One lock guards every queue, so that a fork sees them all whole.
class Scheduler final : ForkParticipant {
 public:
  Scheduler() noexcept { register_for_fork(ForkStage::backends); }

  void submit(WorkQueue& queue, WorkQueue::Step step) {
    std::list<WorkQueue::Step> steps;
    steps.push_back(std::move(step));
    // Registering the first thread is slow. If a worker did it, a fork could leave it permanently half done
    // in the child.
    static_cast<void>(this_thread());
    const std::scoped_lock lock{mutex_};
    if (queue.steps_.empty()) {
      Queues entry{queue.shared_from_this()};
      wake_worker();
      queue.entry_ = entry.begin();
      ready_.splice(ready_.end(), entry);
    }
    queue.steps_.splice(queue.steps_.end(), steps);
    queue.end_.store(queue.end() + 1, std::memory_order_release);
  }

  void block(WorkQueue& queue, WorkQueue::Position position) {
    Lock lock{mutex_};
    if (queue.reached(position)) return;
    if (queue.runner_ == std::this_thread::get_id()) {
      fail(ErrorCode::invalid_state, "a queued function cannot wait for its own stream; wait outside it");
    }
    std::condition_variable woken;
    WorkQueue::Waiter waiter{.position = position, .thread = &woken};
    queue.add_waiter(waiter);
    woken.wait(lock, [&] { return queue.reached(position); });
  }

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Queues = std::list<std::shared_ptr<WorkQueue>>;

  struct Sleeper {
    std::condition_variable woken;
    bool summoned{};
    Sleeper* next{};
  };

  // Only one worker is woken at a time, and it wakes the next if runnable queues remain. So a few threads
  // serve a burst of short functions on a thousand streams.
  void wake_worker() {
    if (worker_on_its_way_) return;
    if (sleepers_ != nullptr) {
      Sleeper& sleeper = *std::exchange(sleepers_, sleepers_->next);
      sleeper.summoned = true;
      sleeper.woken.notify_one();
    } else if (const int error = start_thread(worker_main, this); error == 0) {
      ++workers_;
    } else {
      report_no_thread(error);
      return;
    }
    worker_on_its_way_ = true;
  }

  void report_no_thread(int error) {
    if (workers_ == 0) {
      fail(ErrorCode::driver, "cannot start a thread for a stream: {}; raise ulimit -u or ulimit -v",
           std::generic_category().message(error));
    }
    if (!std::exchange(warned_, true)) {
      warn(
          "cannot start another thread, so streams take turns and a held one may stop others; "
          "raise ulimit -u or ulimit -v");
    }
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): a failure to start a thread throws only if there is no worker
  static void* worker_main(void* scheduler) noexcept {
    pthread_setname_np(pthread_self(), "forebay-stream");
    static_cast<Scheduler*>(scheduler)->work();
    return nullptr;
  }

  void work() {
    Lock lock{mutex_};
    do {
      worker_on_its_way_ = false;
      while (!ready_.empty()) {
        WorkQueue& queue = *ready_.front();
        taken_.splice(taken_.end(), ready_, queue.entry_);
        if (!drain(queue, lock)) return;
      }
    } while (sleep(lock));
    --workers_;
  }

  // Runs a queue until it is empty or must wait. False in the child of a function that forked, where this
  // thread is no longer a worker.
  bool drain(WorkQueue& queue, Lock& lock) {
    const std::uint32_t depth = fork_depth();
    while (!queue.steps_.empty()) {
      WorkQueue::Step& step = queue.steps_.front();
      if (step.awaited == nullptr) {
        run_front(queue, lock);
        if (fork_depth() != depth) return false;
      } else if (!step.awaited->reached(step.position)) {
        queue.parked_ = {.position = step.position, .queue = &queue};
        step.awaited->add_waiter(queue.parked_);
        return true;
      }
      finish_front(queue);
    }
    taken_.erase(queue.entry_);
    return true;
  }

  void run_front(WorkQueue& queue, Lock& lock) {
    if (!ready_.empty()) wake_worker();
    queue.runner_ = std::this_thread::get_id();
    std::function<void()>& function = queue.steps_.front().function;
    lock.unlock();
    function();
    function = nullptr;
    lock.lock();
  }

  void finish_front(WorkQueue& queue) noexcept {
    queue.steps_.pop_front();
    queue.runner_ = {};
    queue.done_.fetch_add(1, std::memory_order_release);
    while (queue.waiters_ != nullptr && queue.reached(queue.waiters_->position)) {
      const WorkQueue::Waiter& waiter = *std::exchange(queue.waiters_, queue.waiters_->next);
      if (waiter.thread != nullptr) {
        waiter.thread->notify_one();
      } else {
        ready_.splice(ready_.end(), taken_, waiter.queue->entry_);
      }
    }
  }

  // The last to fall asleep is the first woken, so that light work lets the others time out.
  bool sleep(Lock& lock) {
    Sleeper self;
    self.next = std::exchange(sleepers_, &self);
    if (self.woken.wait_for(lock, linger, [&] { return self.summoned; })) return true;
    Sleeper** link = &sleepers_;
    while (*link != &self) link = &(*link)->next;
    *link = self.next;
    return false;
  }

  void before_fork() noexcept override { mutex_.lock(); }

  void after_fork(bool in_child) noexcept override {
    if (in_child) forget_parent();
    mutex_.unlock();
  }

  void forget_parent() noexcept {
    taken_.splice(taken_.end(), ready_);
    for (const auto& queue : taken_) {
      parents_steps_.splice(parents_steps_.end(), queue->steps_);
      queue->done_.store(queue->end());
      queue->waiters_ = nullptr;
      queue->runner_ = {};
    }
    taken_.clear();
    sleepers_ = nullptr;
    workers_ = 0;
    worker_on_its_way_ = false;
  }

  std::mutex mutex_;
  Queues ready_;
  Queues taken_;  ///< Running, or waiting for another queue.
  /// Never destroyed: their destructors are the parent's to run.
  std::list<WorkQueue::Step> parents_steps_;
  Sleeper* sleepers_{};
  std::size_t workers_{};
  bool worker_on_its_way_{};
  bool warned_{};
};

std::shared_ptr<WorkQueue> WorkQueue::create() {
  // Made now, so that no fork can catch the first `push` in the middle of making it.
  static_cast<void>(immortal<Scheduler>());
  return std::shared_ptr<WorkQueue>{new WorkQueue};
}

void WorkQueue::push(std::function<void()> function) {
  immortal<Scheduler>().submit(*this, {.function = std::move(function)});
}

void WorkQueue::push_wait(std::shared_ptr<WorkQueue> other, Position position) {
  if (other.get() == this || other->reached(position)) return;
  immortal<Scheduler>().submit(*this, {.awaited = std::move(other), .position = position});
}

void WorkQueue::block_until(Position position) {
  if (!reached(position)) immortal<Scheduler>().block(*this, position);
}

void WorkQueue::add_waiter(Waiter& waiter) noexcept {
  Waiter** link = &waiters_;
  while (*link != nullptr && (*link)->position < waiter.position) link = &(*link)->next;
  waiter.next = std::exchange(*link, &waiter);
}

}  // namespace forebay::detail
