#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "managed/faults.hpp"
#include "managed/wait_graph.hpp"

// Every wait for a claim passes through here, so a wait cycle is detected when it forms, without time-outs. A
// call in the cycle is refused. If the cycle has no such call, the process aborts. Everything here needs the
// pager's lock.
namespace forebay::detail::paging {

/// What a thread waits for. It is evaluated again each time, since claims come and go.
class Wait {
 public:
  [[nodiscard]] virtual Waiter waiter() const = 0;
  /// Completes "thread 12 ...", for messages.
  [[nodiscard]] virtual std::string describe() const = 0;

 protected:
  ~Wait() = default;
};

/// A fault that claims hold back. It is known to the search for deadlocks for as long as it lives.
class HeldFault : public Wait {
 public:
  HeldFault();
  HeldFault(const HeldFault&) = delete;
  HeldFault& operator=(const HeldFault&) = delete;

  /// False if its thread may have gone on since the report.
  [[nodiscard]] virtual bool is_current() const = 0;
  /// Resumes it unserved, and destroys it. A thread that is really stuck faults again.
  virtual void dismiss() = 0;

  const std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();

 protected:
  ~HeldFault();

 private:
  std::list<HeldFault*>::iterator entry_;
};

/// Waits once, as `Pager::wait` does. Returns false at once if the wait would deadlock, except for
/// `every_end`, which is a stream's wait and has no caller to refuse.
[[nodiscard]] bool wait_for_claims(Waiter::Need need,
                                   const std::function<std::vector<const Claim*>()>& claims,
                                   std::unique_lock<std::mutex>& held);

/// Waits until `ready`, which the end of any function may bring about. False if that could never happen.
[[nodiscard]] bool wait_for_turn(const std::function<bool()>& ready, const std::function<Waiter()>& need,
                                 std::unique_lock<std::mutex>& held);

/// Call it before the first allocation that traps is used.
void start_watching_waits();
/// Call it when a fault starts to wait, or may have come to wait for more claims.
void look_for_deadlock() noexcept;
/// Has the monitor thread do the same soon. It needs no lock.
void look_for_deadlock_later() noexcept;

[[noreturn]] void abort_with(std::string_view message) noexcept;

}  // namespace forebay::detail::paging
