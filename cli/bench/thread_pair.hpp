#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace forebay::cli {

/// The calling thread and one more, which lasts from round to round so that its allocator caches stay warm.
class ThreadPair {
 public:
  ThreadPair();
  ThreadPair(const ThreadPair&) = delete;
  ThreadPair& operator=(const ThreadPair&) = delete;
  ~ThreadPair();

  /// Runs `here` and `there` concurrently, and returns the nanoseconds until both have ended. It rethrows an
  /// exception of either.
  [[nodiscard]] double run(const std::function<void()>& here, const std::function<void()>& there);

  /// Spins for the other side. Returns false if that has failed.
  template <class Condition>
  [[nodiscard]] bool await(const Condition& condition) const {
    while (!condition()) {
      if (failed_) return false;
      std::this_thread::yield();
    }
    return true;
  }

 private:
  enum class Stage : std::uint8_t { idle, awake, running };

  void serve();
  void perform(const std::function<void()>& work);
  void await_stage(Stage stage) const;

  std::mutex mutex_;
  std::condition_variable wake_;
  const std::function<void()>* work_ = nullptr;
  bool stopping_ = false;
  std::atomic<Stage> stage_ = Stage::idle;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace forebay::cli
