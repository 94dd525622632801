#include "managed/deadlocks.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <utility>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/options.hpp"
#include "device/embedder.hpp"

namespace forebay::detail::paging {
namespace {

using Need = Waiter::Need;

// Longer than nearly any kernel, and short enough that someone is still watching the terminal.
constexpr std::chrono::seconds wait_worth_a_warning{30};

struct Waits {
  std::list<HeldFault*> faults;
  std::list<const Wait*> calls;
  bool has_lookout{};
  bool warned{};
};

/// Wakes the thread that looks for deadlocks on behalf of those that cannot take the pager's lock.
struct DeadlockMonitor {
  std::atomic<std::size_t> held_faults;
  std::mutex mutex;
  std::condition_variable woken;
  bool asked{};
};

class Watcher final : WaitWatcher {
 public:
  Watcher() { watch_waits(*this); }

  std::atomic<std::size_t> opening_scopes;

 private:
  void on_wait() noexcept override { look_for_deadlock_later(); }

  void on_function_end() noexcept override {
    if (opening_scopes == 0) return;
    succeeds([] {
      const auto held = Pager::lock();
      Pager::notify();
    });
  }
};

class WaitingCall final : public Wait {
 public:
  WaitingCall(Need kind, std::function<Waiter()> need)
      : kind_{kind}, need_{std::move(need)}, entry_{calls_.insert(calls_.end(), this)} {
    if (kind_ == Need::turn) ++immortal<Watcher>().opening_scopes;
  }
  WaitingCall(const WaitingCall&) = delete;
  WaitingCall& operator=(const WaitingCall&) = delete;
  ~WaitingCall() {
    calls_.erase(entry_);
    if (kind_ == Need::turn) --immortal<Watcher>().opening_scopes;
  }

  [[nodiscard]] Waiter waiter() const override {
    Waiter waiter = need_();
    waiter.thread = thread_;
    waiter.callback = callback_of(thread_);
    return waiter;
  }
  [[nodiscard]] std::string describe() const override {
    return kind_ == Need::any_end ? "needs the room of a scope" : "needs the pages of an earlier scope";
  }
  /// False if it is in a cycle, and is the one to be refused.
  [[nodiscard]] bool may_wait() const;

 private:
  std::list<const Wait*>& calls_ = immortal<Waits>().calls;
  const pid_t thread_ = gettid();
  const Need kind_;
  const std::function<Waiter()> need_;
  const std::list<const Wait*>::iterator entry_;
};

/// A snapshot of all the waiters: faults, then calls, then threads that synchronise.
class WaitSnapshot {
 public:
  WaitSnapshot()
      : faults_{immortal<Waits>().faults.begin(), immortal<Waits>().faults.end()},
        waits_{faults_.begin(), faults_.end()},
        graph_{count()} {}

  /// A call in a cycle, if there is one.
  [[nodiscard]] const Wait* call_to_refuse(const Wait* preferred) const;
  /// Resumes one stuck fault whose report may be stale. Returns false if there is none.
  [[nodiscard]] bool dismiss_stale_fault() const;
  /// Aborts if there is a cycle with no call to refuse.
  void abort_if_deadlocked() const;

 private:
  [[nodiscard]] WaitGraph count();
  [[nodiscard]] bool can_be_refused(std::size_t index) const {
    return waiters_[index].need != Need::every_end && waiters_[index].need != Need::mark;
  }
  [[nodiscard]] std::string explain(std::size_t index) const;

  const std::vector<HeldFault*> faults_;
  std::vector<const Wait*> waits_;
  std::vector<Waiter> waiters_;
  const WaitGraph graph_;
};

WaitGraph WaitSnapshot::count() {
  const auto& calls = immortal<Waits>().calls;
  waits_.insert(waits_.end(), calls.begin(), calls.end());
  for (const Wait* each : waits_) waiters_.push_back(each->waiter());
  const KnownWaits known = known_waits();
  for (const ThreadActivity& each : known.blocked_threads) {
    waiters_.push_back({.thread = each.thread, .need = Need::mark, .mark = each.awaited});
  }
  return {waiters_, known.streams};
}

const Wait* WaitSnapshot::call_to_refuse(const Wait* preferred) const {
  const Wait* chosen = nullptr;
  for (std::size_t index = 0; index < waits_.size(); ++index) {
    if (!graph_.is_stuck(index) || !can_be_refused(index)) continue;
    // One that merely waits for the cycle will go on once the cycle is broken.
    if (graph_.cycle_from(index).front() != index) continue;
    if (chosen == nullptr || waits_[index] == preferred) chosen = waits_[index];
  }
  return chosen;
}

bool WaitSnapshot::dismiss_stale_fault() const {
  for (std::size_t index = 0; index < faults_.size(); ++index) {
    if (!graph_.is_stuck(index) || faults_[index]->is_current()) continue;
    faults_[index]->dismiss();
    return true;
  }
  return false;
}

std::string WaitSnapshot::explain(std::size_t index) const {
  const auto who = [&](const Waiter& waiter) {
    return text("{}thread {}", waiter.callback.stream != nullptr ? "a queued function on " : "",
                waiter.thread);
  };
  const bool synchronises = waiters_[index].need == Need::mark;
  const Dependency dependency = graph_.dependency_of(index);
  std::string_view cause = "the thread that holds it in an open scope";
  if (dependency.reason == Dependency::Reason::same_stream) {
    cause = synchronises ? "a function queued there" : "a function queued inside the scope, or ahead of it";
  } else if (dependency.reason == Dependency::Reason::other_stream) {
    cause = "a function on another stream, for which that stream waits by events";
  }
  return text("{} {}, and so waits for {} (thread {})", who(waiters_[index]),
              synchronises ? "is synchronising a stream" : waits_[index]->describe(), cause,
              waiters_[dependency.on].thread);
}

void WaitSnapshot::abort_if_deadlocked() const {
  for (std::size_t index = 0; index < faults_.size(); ++index) {
    if (!graph_.is_stuck(index)) continue;
    const std::vector<std::size_t> cycle = graph_.cycle_from(index);
    if (std::any_of(cycle.begin(), cycle.end(), [&](std::size_t each) { return can_be_refused(each); })) {
      continue;
    }
    std::string message = "deadlock: ";
    for (const std::size_t each : cycle) message += explain(each) + "; ";
    abort_with(message +
               "use the scope's data(), declare the range if an earlier launch needs it, or touch it before "
               "or after the scope");
  }
}

/// Whether `own`, the calling thread's wait if it has one, is to be refused.
bool break_cycles(const Wait* own) {
  for (;;) {
    const WaitSnapshot snapshot;
    if (snapshot.dismiss_stale_fault()) continue;
    snapshot.abort_if_deadlocked();
    const Wait* refused = snapshot.call_to_refuse(own);
    if (refused == nullptr) return false;
    // Another call reaches the same conclusion when it wakes, unless it no longer has to wait.
    if (refused != own) Pager::notify();
    return refused == own;
  }
}

bool WaitingCall::may_wait() const {
  // Claims end in the order of their making, so without a fault only open scopes can form a cycle.
  const bool at_risk = kind_ == Need::every_close || !immortal<Waits>().faults.empty();
  if (!at_risk || !break_cycles(this)) return true;
  // This cycle may have hidden another.
  look_for_deadlock_later();
  return false;
}

constexpr std::chrono::milliseconds pause_between_signal_checks{10};

void wait_interruptibly(std::unique_lock<std::mutex>& held) {
  static_cast<void>(Pager::wait_until(held, std::chrono::steady_clock::now() + pause_between_signal_checks));
  // A signal's handler may use managed memory itself.
  held.unlock();
  try {
    embedder().check_signals();
  } catch (...) {
    held.lock();
    throw;
  }
  held.lock();
}

void warn_of_a_long_wait() {
  auto& waits = immortal<Waits>();
  if (waits.warned || waits.faults.empty() || !process_options().managed_warn) return;
  const HeldFault& oldest = *waits.faults.front();
  if (std::chrono::steady_clock::now() - oldest.since < wait_worth_a_warning) return;
  waits.warned = true;
  warn(text(
      "thread {} {}, and has waited {} s for that scope's work; if the work in turn waits for this thread, "
      "by a lock or a native call that Forebay cannot see, the program is deadlocked",
      oldest.waiter().thread, oldest.describe(), wait_worth_a_warning.count()));
}

void keep_lookout() {
  auto& monitor = immortal<DeadlockMonitor>();
  for (;;) {
    std::unique_lock guard{monitor.mutex};
    const auto asked = [&] { return std::exchange(monitor.asked, false); };
    if (monitor.held_faults == 0) {
      monitor.woken.wait(guard, asked);
    } else {
      monitor.woken.wait_for(guard, wait_worth_a_warning / 4, asked);
    }
    guard.unlock();
    if (monitor.held_faults == 0) continue;
    succeeds([] {
      const auto held = Pager::lock();
      look_for_deadlock();
      warn_of_a_long_wait();
    });
  }
}

}  // namespace

HeldFault::HeldFault() {
  auto& waits = immortal<Waits>();
  auto& monitor = immortal<DeadlockMonitor>();
  entry_ = waits.faults.insert(waits.faults.end(), this);
  ++monitor.held_faults;
  if (!waits.has_lookout) waits.has_lookout = succeeds([] { start_fault_thread(keep_lookout); });
}

HeldFault::~HeldFault() {
  immortal<Waits>().faults.erase(entry_);
  --immortal<DeadlockMonitor>().held_faults;
}

bool wait_for_claims(Need need, const std::function<std::vector<const Claim*>()>& claims,
                     std::unique_lock<std::mutex>& held) {
  const WaitingCall call{need, [&] { return Waiter{.need = need, .claims = claims()}; }};
  if (!call.may_wait()) return false;
  // A stream's own step cannot be interrupted, even where the calling thread runs it.
  if (need != Need::every_end && embedder().interruptible()) {
    wait_interruptibly(held);
  } else {
    Pager::wait(held);
  }
  return true;
}

bool wait_for_turn(const std::function<bool()>& ready, const std::function<Waiter()>& need,
                   std::unique_lock<std::mutex>& held) {
  const WaitingCall call{Need::turn, need};
  const auto deadline = std::chrono::steady_clock::now() + wait_worth_a_warning;
  bool& warned = immortal<Waits>().warned;
  while (!ready()) {
    if (!call.may_wait()) return false;
    const bool may_warn = !warned && process_options().managed_warn;
    if (embedder().interruptible()) {
      wait_interruptibly(held);
    } else if (may_warn) {
      static_cast<void>(Pager::wait_until(held, deadline));
    } else {
      Pager::wait(held);
    }
    if (may_warn && std::chrono::steady_clock::now() >= deadline && !std::exchange(warned, true)) {
      warn(
          text("thread {} is opening a managed scope, and has waited {} s for the functions that were queued "
               "before it; if one of them waits for this thread, the program is deadlocked",
               gettid(), wait_worth_a_warning.count()));
    }
  }
  return true;
}

void start_watching_waits() {
  static_cast<void>(immortal<Watcher>());
}

void look_for_deadlock() noexcept {
  succeeds([] {
    if (!immortal<Waits>().faults.empty()) static_cast<void>(break_cycles(nullptr));
  });
}

void look_for_deadlock_later() noexcept {
  succeeds([] {
    auto& monitor = immortal<DeadlockMonitor>();
    if (monitor.held_faults == 0) return;
    const std::lock_guard guard{monitor.mutex};
    monitor.asked = true;
    monitor.woken.notify_one();
  });
}

void abort_with(std::string_view message) noexcept {
  warn(message);
  std::abort();
}

}  // namespace forebay::detail::paging
