#include "queue.hpp"

#include <algorithm>
#include <map>

#include "handles.hpp"

namespace forebay::hip {
namespace {

using Queues = Handles<hipStream_t, Queue>;

std::atomic<std::uint64_t> queues_made;

// Plain, so that it can still be read by destructors that run after the thread's streams have gone.
thread_local bool thread_queues_gone = false;

struct ThreadQueues {
  ~ThreadQueues() { thread_queues_gone = true; }

  std::map<int, std::shared_ptr<Queue>> by_device;
};

std::shared_ptr<Queue> thread_queue(Gpu& gpu) {
  if (thread_queues_gone) return gpu.null_queue;
  thread_local ThreadQueues queues;
  std::shared_ptr<Queue>& queue = queues.by_device[gpu.ordinal];
  if (!queue) queue = std::make_shared<Queue>(gpu, Queue::Kind::blocking);
  return queue;
}

}  // namespace

Queue::Queue(Gpu& gpu, Kind kind) : gpu_{gpu}, kind_{kind}, id_{++queues_made}, stream_{gpu.device} {
  if (kind_ != Kind::blocking) return;
  const std::scoped_lock lock{gpu_.mutex};
  gpu_.blocking_queues.push_back(this);
}

Queue::~Queue() {
  if (kind_ != Kind::blocking) return;
  const std::scoped_lock lock{gpu_.mutex};
  std::erase(gpu_.blocking_queues, this);
  static_cast<void>(guarded([&] { gpu_.null_queue->follow(*this, seen_by_null_); }, "hipStreamDestroy"));
}

bool Queue::idle() {
  const auto finished = [](const Queue* queue) { return queue->stream_.record().done(); };
  if (kind_ != Kind::null) return finished(this);
  // This does not call `follow_others`, since a query must not add dependencies between streams.
  const std::scoped_lock lock{gpu_.mutex};
  return finished(this) && std::ranges::all_of(gpu_.blocking_queues, finished);
}

void Queue::synchronize() {
  if (kind_ == Kind::null) follow_others();
  stream_.synchronize();
}

void Queue::follow_others() {
  if (kind_ == Kind::non_blocking) return;
  const std::scoped_lock lock{gpu_.mutex};
  if (kind_ == Kind::blocking) {
    follow(*gpu_.null_queue, seen_of_null_);
  } else {
    for (Queue* other : gpu_.blocking_queues) follow(*other, other->seen_by_null_);
  }
}

void Queue::follow(const Queue& other, std::uint64_t& seen) {
  const std::uint64_t submissions = other.submissions_;
  if (submissions == seen) return;
  if (const Event end = other.stream_.record(); !end.done()) stream_.wait(end);
  seen = submissions;
}

std::shared_ptr<Queue> queue_of(hipStream_t stream, hipError_t unknown) {
  if (is_null_stream(stream)) return current_gpu().null_queue;
  if (stream == hipStreamPerThread) return thread_queue(current_gpu());
  return immortal<Queues>().at(stream, unknown);
}

hipStream_t create_queue(Gpu& gpu, Queue::Kind kind) {
  return immortal<Queues>().add(std::make_shared<Queue>(gpu, kind));
}

void destroy_queue(hipStream_t stream) {
  require(!is_null_stream(stream) && stream != hipStreamPerThread, "a default stream cannot be destroyed",
          hipErrorInvalidHandle);
  immortal<Queues>().take(stream);
}

void destroy_queues(const Gpu& gpu) {
  immortal<Queues>().take_if([&](const Queue& queue) { return &queue.gpu() == &gpu; });
}

}  // namespace forebay::hip
