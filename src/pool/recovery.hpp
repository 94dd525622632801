#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <vector>

#include "pool/pool_state.hpp"

namespace forebay::detail {

/// Keeps an allocation that the handler makes from calling the handler again.
class HandlerCall {
 public:
  HandlerCall() noexcept { this_thread().in_handler = true; }
  HandlerCall(const HandlerCall&) = delete;
  HandlerCall& operator=(const HandlerCall&) = delete;
  ~HandlerCall() { this_thread().in_handler = false; }
};

inline constexpr int max_fruitless_handler_calls = 8;

/// The other pools that draw on the same memory. With `any_memory`, all other pools.
[[nodiscard]] std::vector<std::shared_ptr<PoolState>> competing_pools_of(const PoolState& pool,
                                                                         bool any_memory = false);

/// The slow path of an allocation that the pool's free memory could not serve. It tries the cheapest steps
/// first: completed frees, growth, moving idle pages, another stream's frees, other pools, waiting on the
/// host, the user's handler and spilling. It holds no lock between steps. A step returns null if it did not
/// serve the request.
class Recovery {
 public:
  Recovery(PoolState& pool, const Request& request, StreamState& stream);
  Recovery(const Recovery&) = delete;
  Recovery& operator=(const Recovery&) = delete;
  ~Recovery();

  /// Throws `OutOfMemory`.
  [[nodiscard]] void* run();
  /// For a request that has a fallback: it neither waits for memory to come free nor calls the handler.
  [[nodiscard]] void* try_without_waiting();

 private:
  using Clock = std::chrono::steady_clock;
  using Deadline = Clock::time_point;

  void* take_in_callback();
  void* take_cheaply();
  void* take_finished_frees();
  void note_backlog();
  void* take_if_too_much_is_pending();
  void* wait_while_too_much_is_pending(Deadline deadline);
  void* grow(Moves moves);
  void* take_from_other_streams();
  void* take_all_that_is_idle();
  void* take_after_waiting();
  /// Waits briefly for any of the `graphs` that held memory when the recovery began to release it.
  void* take_from_destroyed_graphs(std::size_t graphs);
  void* take_by_any_means();
  bool ask_handler();
  // spill.cpp
  void* spill();
  void* take_spilled();
  /// Runs a step that may wait, without an interpreter's lock.
  [[nodiscard]] void* unlocked(const std::function<void*()>& step) const;

  /// Whether the request's stream is being captured, or would disturb a capture, declared or not.
  [[nodiscard]] bool meets_capture() const;
  /// Blocks until one of `marks` is complete, and removes the complete ones. Returns false if the deadline
  /// came first.
  bool wait_for_any(std::vector<Mark>& marks, Deadline deadline = Deadline::max());
  /// Whether only the host, and not the request's stream, can wait for another stream's frees.
  [[nodiscard]] bool host_waits() const noexcept;
  /// Until when to wait for other streams' frees instead of growing. Empty if it should not wait.
  [[nodiscard]] std::optional<Deadline> wait_for_pending_until();
  [[nodiscard]] bool waiting_could_help();
  /// Whether the request would be served if other threads left the pool alone.
  [[nodiscard]] bool free_pages_would_cover();
  [[nodiscard]] bool graphs_hold_memory();
  [[nodiscard]] bool is_outside_captures() const noexcept;
  /// The other pools that draw on the same memory, if that is what has run out.
  [[nodiscard]] std::vector<std::shared_ptr<PoolState>> competing_pools() const;
  [[noreturn]] void give_up();

  PoolState& pool_;
  Storage& storage_;
  const Settings& settings_;
  Request request_;
  const HeldLabel label_{request_.label};  // The handler may change the thread's.
  StreamState& stream_;
  const bool in_capture_;
  Supplied refusal_{Supplied::yes};
  Supplied spill_refusal_{Supplied::yes};
  int fruitless_handler_calls_{};
};

}  // namespace forebay::detail
