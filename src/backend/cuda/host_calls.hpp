#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "backend/cuda/context.hpp"

namespace forebay::detail::cuda {

/// Runs the function as a driver callback. The stream must not be in a capture.
void call_on_driver_thread(Current& current, CUstream stream, std::function<void()> function);

/// The graph and its instances own the function from now on. Returns where they keep it.
void* give_to_graph(Current& current, CUgraph graph, std::function<void()> function);

/// Host functions in stream order. The driver may run all streams' callbacks on one thread, where one that
/// blocks would stop the rest, and one that waits for another device could deadlock. So its callback only
/// hands the function to a thread of ours, and the stream then waits for a word that this thread advances.
class HostCalls {
 public:
  explicit HostCalls(bool on_own_threads) : can_signal_{on_own_threads} {}

  /// After a fatal device error, and at exit, a function that has not started is dropped.
  void call(Current& current, CUstream stream, const Capture& capture, std::function<void()> function);

 private:
  struct Job;

  /// A word only ever counts up, so it can be used again before its last waiter has seen it.
  struct Signal {
    std::uint32_t* word{};
    CUdeviceptr device_word{};
    std::uint32_t awaited{};
  };

  [[nodiscard]] std::optional<Signal> take_signal(Current& current);
  [[nodiscard]] bool add_signals(Current& current);
  [[nodiscard]] bool await(Current& current, CUstream stream, const Signal& signal) noexcept;
  void raise(const Signal& signal) noexcept;
  void hand_off(Current& current, CUstream stream, std::function<void()> function, const Signal& signal);

  std::atomic<bool> can_signal_;
  std::mutex signals_mutex_;
  std::vector<Signal> signals_;
  std::size_t signal_count_{};
  /// By stream: keeps a callback and its wait together, so that one stream's functions never overlap.
  std::array<std::mutex, 61> queuing_;
};

}  // namespace forebay::detail::cuda
