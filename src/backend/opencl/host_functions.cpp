#include "backend/opencl/host_functions.hpp"

#include <chrono>
#include <system_error>
#include <thread>

#include "backend/opencl/event.hpp"
#include "base/fail.hpp"

namespace forebay::detail::opencl {
namespace {

// Long beside the cost of starting a thread, so that a loop of calls keeps one.
constexpr std::chrono::milliseconds idle_thread_life{200};

}  // namespace

void HostFunctions::enqueue(cl_context context, cl_command_queue queue, std::function<void()> function) {
  const Api& api = cl();
  std::list<Task> one(1);
  Task& task = one.front();
  task.function = std::move(function);
  task.returned.reset(api.create_user_event(context));

  // Tasks must reach the worker in the queue's order, and nothing may fail once the barrier is queued.
  const std::lock_guard lock{mutex_};
  Worker& worker = worker_of(queue);
  task.earlier_work = mark(queue);
  cl_event returned = task.returned.get();
  cl_event barrier = nullptr;
  api.enqueue_barrier(queue, 1U, &returned, &barrier);
  task.barrier.reset(barrier);
  worker.tasks.splice(worker.tasks.end(), one);
  ++worker.unfinished;
  worker.arrived.notify_one();
}

void HostFunctions::release_after_functions(Owned<cl_command_queue> queue) noexcept {
  if (!may_release()) return;
  const std::lock_guard lock{mutex_};
  const auto worker = workers_.find(queue.get());
  if (worker != workers_.end() && worker->second.unfinished != 0) worker->second.dropped = std::move(queue);
}

HostFunctions::Worker& HostFunctions::worker_of(cl_command_queue queue) {
  const auto [worker, is_new] = workers_.try_emplace(queue);
  if (!is_new) return worker->second;
  try {
    std::thread{&HostFunctions::serve, this, queue}.detach();
  } catch (const std::exception& error) {
    workers_.erase(worker);
    fail(ErrorCode::driver, "no thread could be started for a host function ({}); use fewer streams at once",
         error.what());
  }
  return worker->second;
}

void HostFunctions::serve(cl_command_queue queue) noexcept {
  std::unique_lock lock{mutex_};
  Worker& worker = workers_.find(queue)->second;
  while (worker.arrived.wait_for(lock, idle_thread_life, [&] { return !worker.tasks.empty(); })) {
    std::list<Task> batch = std::exchange(worker.tasks, {});
    const std::size_t count = batch.size();
    lock.unlock();
    for (; !batch.empty(); batch.pop_front()) batch.front().run();
    lock.lock();
    worker.unfinished -= count;
    if (worker.unfinished != 0 || !worker.dropped) continue;
    Owned<cl_command_queue> dropped = std::move(worker.dropped);
    lock.unlock();
    dropped.reset();
    lock.lock();
  }
  workers_.erase(queue);
}

void HostFunctions::Task::run() noexcept {
  // After a failed command it runs all the same: others may wait for it, and the queue reports the failure.
  succeeds([&] { wait_for(earlier_work.get()); });
  function();
  // What it captured is gone by the time that a wait for it returns.
  function = nullptr;
  try {
    cl().set_user_event(returned.get(), CL_COMPLETE);
  } catch (const std::exception& error) {
    if (may_release()) warn(text("an OpenCL queue is stuck behind a host function: {}", error.what()));
  }
}

}  // namespace forebay::detail::opencl
