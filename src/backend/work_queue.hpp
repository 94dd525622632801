#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <thread>

namespace forebay::detail {

/// Functions that run in order on worker threads. A queue has a thread only while a function of its own is
/// running, and one that blocks stops no other queue. It lives until its work is done, whoever drops it. In a
/// forked child, the parent's work counts as done without having run. Every member is thread-safe.
class WorkQueue : public std::enable_shared_from_this<WorkQueue> {
 public:
  /// A point in a queue's work: how many steps come before it.
  using Position = std::uint64_t;

  [[nodiscard]] static std::shared_ptr<WorkQueue> create();

  /// `function` must not throw. It is destroyed on the worker, with no lock held, before it counts as done.
  /// Throws `Error` if there is no worker and the system will not start one.
  void push(std::function<void()> function);
  /// Holds later work back until `other` reaches `position`. Throws as `push` does.
  void push_wait(std::shared_ptr<WorkQueue> other, Position position);

  [[nodiscard]] Position end() const noexcept { return end_.load(std::memory_order_acquire); }
  [[nodiscard]] bool reached(Position position) const noexcept {
    return done_.load(std::memory_order_acquire) >= position;
  }
  /// Throws `Error` rather than make a function wait for itself.
  void block_until(Position position);

 private:
  friend class Scheduler;

  /// A function, or a wait for another queue.
  struct Step {
    std::function<void()> function{};
    std::shared_ptr<WorkQueue> awaited{};
    Position position{};
  };

  /// A thread or a queue that waits for a position. It is part of its owner, so that workers never allocate.
  struct Waiter {
    Position position{};
    std::condition_variable* thread{};
    WorkQueue* queue{};
    Waiter* next{};
  };

  WorkQueue() = default;

  void add_waiter(Waiter& waiter) noexcept;

  // All change under the scheduler's lock.
  std::atomic<Position> end_;
  std::atomic<Position> done_;
  std::list<Step> steps_;  ///< The running one stays at the front.
  Waiter* waiters_{};      ///< By rising position.
  Waiter parked_;          ///< This queue, among another's waiters.
  std::thread::id runner_;
  std::list<std::shared_ptr<WorkQueue>>::iterator entry_;  ///< In the scheduler, while there are steps.
};

}  // namespace forebay::detail
