#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <mutex>

#include "backend/opencl/api.hpp"

namespace forebay::detail::opencl {

/// Runs host functions in the order of command queues. An event callback must not block and a native kernel
/// is optional, so each function runs on a thread of ours: after a marker, and before a barrier that waits
/// for a user event. Each queue with functions pending has its own thread. Never destroyed.
class HostFunctions {
 public:
  void enqueue(cl_context context, cl_command_queue queue, std::function<void()> function);
  /// Releases the queue once its functions have run. OpenCL leaves that undefined while it waits for a user
  /// event, and a driver may block in it.
  void release_after_functions(Owned<cl_command_queue> queue) noexcept;

 private:
  struct Task {
    std::function<void()> function;
    Owned<cl_event> earlier_work;
    Owned<cl_event> returned;
    /// PoCL 3.1 frees a barrier that failed while the user event still points at it.
    Owned<cl_event> barrier;

    void run() noexcept;
  };

  /// An idle worker holds nothing of its queue, so a later queue with the same handle may take it over.
  struct Worker {
    std::list<Task> tasks;
    std::condition_variable arrived;
    std::size_t unfinished{};
    Owned<cl_command_queue> dropped;
  };

  Worker& worker_of(cl_command_queue queue);
  void serve(cl_command_queue queue) noexcept;

  std::mutex mutex_;
  std::map<cl_command_queue, Worker> workers_;
};

}  // namespace forebay::detail::opencl
