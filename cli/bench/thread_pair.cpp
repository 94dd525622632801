#include "bench/thread_pair.hpp"

#include <utility>

#include "replay/timing.hpp"

namespace forebay::cli {

ThreadPair::ThreadPair() : thread_{[this] { serve(); }} {}

ThreadPair::~ThreadPair() {
  {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

double ThreadPair::run(const std::function<void()>& here, const std::function<void()>& there) {
  {
    const std::lock_guard lock{mutex_};
    work_ = &there;
  }
  wake_.notify_one();
  await_stage(Stage::awake);
  const double time = nanoseconds_of([&] {
    stage_ = Stage::running;
    perform(here);
    await_stage(Stage::idle);
  });
  if (failed_) std::rethrow_exception(failure_);
  return time;
}

void ThreadPair::serve() {
  std::unique_lock lock{mutex_};
  while (true) {
    wake_.wait(lock, [this] { return stopping_ || work_ != nullptr; });
    if (stopping_) return;
    stage_ = Stage::awake;
    await_stage(Stage::running);
    perform(*std::exchange(work_, nullptr));
    stage_ = Stage::idle;
  }
}

void ThreadPair::perform(const std::function<void()>& work) {
  try {
    work();
  } catch (...) {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }
}

void ThreadPair::await_stage(Stage stage) const {
  while (stage_ != stage) std::this_thread::yield();
}

}  // namespace forebay::cli
