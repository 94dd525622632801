#include "device/deferred.hpp"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <thread>

#include "base/background.hpp"
#include "base/fork.hpp"
#include "base/immortal.hpp"
#include "base/locked.hpp"
#include "device/lookup.hpp"

namespace forebay::detail {
namespace {

// Nobody waits for the background thread, since a synchronisation does the same work itself. The longer
// interval is for a timer, which may stay queued for the life of the process.
constexpr std::chrono::milliseconds shortest_poll_interval{5};
constexpr std::chrono::milliseconds longest_poll_interval{20};

using LinkKind = DeferredLink::Kind;

void link_before(DeferredLink& place, DeferredLink& link) noexcept {
  link.next_in_queue = &place;
  link.previous_in_queue = std::exchange(place.previous_in_queue, &link);
  link.previous_in_queue->next_in_queue = &link;
}

void unlink(DeferredLink& link) noexcept {
  link.previous_in_queue->next_in_queue = link.next_in_queue;
  link.next_in_queue->previous_in_queue = link.previous_in_queue;
  link.previous_in_queue = link.next_in_queue = nullptr;
}

/// What `run_after` queues.
class DeferredAction final : public DeferredTask {
 public:
  DeferredAction(DeviceState& device, std::vector<Mark> marks, std::function<bool()> condition,
                 std::function<void()> action)
      : device_{device},
        marks_{std::move(marks)},
        condition_{std::move(condition)},
        action_{std::move(action)} {
    kind_in_queue = Kind::action;
  }

  [[nodiscard]] bool has_condition() const noexcept { return condition_ != nullptr; }

  /// From what is known already, with no driver call.
  [[nodiscard]] bool due() const noexcept {
    return !condition_ && !device_.capturing() &&
           std::all_of(marks_.begin(), marks_.end(), std::mem_fn(&Mark::done));
  }

  /// A mark that is not done holds up the later ones of its timeline, which then need no driver call.
  void ask_driver(std::vector<const Timeline*>& busy) noexcept {
    const auto is_busy = [&](const Mark& mark) {
      return !mark.done() && std::find(busy.begin(), busy.end(), mark.timeline) != busy.end();
    };
    if (device_.lost_in_fork() || std::any_of(marks_.begin(), marks_.end(), is_busy)) return;
    succeeds([&] {
      if (condition_ && condition_()) condition_ = nullptr;
    });
    CallCounter calls;
    for (const Mark& each : marks_) {
      // After a failure the work may still be running, and a leak is the only safe outcome.
      succeeds([&] {
        if (!each.timeline->poll(each.sequence, calls)) busy.push_back(each.timeline);
      });
    }
  }

  bool try_finish() noexcept override {
    // Even what it captured may call the driver as it goes.
    if (device_.lost_in_fork()) return true;
    if (!due()) return false;
    ThreadState& thread = this_thread();
    const bool outer = std::exchange(thread.in_clean_up, true);
    try {
      action_();
    } catch (const std::exception& error) {
      succeeds([&] { warn(text("a buffer's deleter threw: {}", error.what())); });
    } catch (...) {
      warn("a buffer's deleter threw something that is not a std::exception");
    }
    delete this;
    thread.in_clean_up = outer;
    return true;
  }

 private:
  DeviceState& device_;
  const std::vector<Mark> marks_;
  std::function<bool()> condition_;  // Empty once it has held.
  std::function<void()> action_;
};

enum class Occasion : std::uint8_t { synchronization, request, background };

/// One thread's pass over the queue. It keeps its place by being linked in, and stands in for the task that
/// it is trying, which may destroy itself. So rounds overlap, and tasks keep their order.
struct Round : DeferredLink {
  explicit Round(Occasion why) noexcept : occasion{why} { kind_in_queue = Kind::round; }

  [[nodiscard]] bool wants(const DeferredLink& link) const noexcept {
    if (link.kind_in_queue != Kind::action) return link.kind_in_queue == Kind::task;
    const auto& action = static_cast<const DeferredAction&>(link);
    return occasion == Occasion::background ||
           (occasion == Occasion::synchronization && (action.has_condition() || action.due()));
  }

  /// The other's try may have begun before the task was due, and its end is what this one's caller relies on.
  [[nodiscard]] bool waits_for(const Round& other) const noexcept {
    return other.trying != nullptr && occasion != Occasion::background &&
           (occasion == Occasion::synchronization || !other.trying_action);
  }

  const Occasion occasion;
  const ThreadState* const thread = current_thread;
  Round* next_round{};
  DeferredTask* trying{};
  bool trying_action{};
  bool deferred_again{};
  std::vector<const Timeline*> busy;
};

class DeferredQueue final : ForkParticipant, SynchronizationObserver {
 public:
  DeferredQueue() {
    ends_.previous_in_queue = ends_.next_in_queue = &ends_;
    register_for_fork(ForkStage::innermost);
    observe_synchronization(*this);
    stop_at_exit();
  }

  /// Nothing then runs beside the destructors of the statics that exist by now.
  static void stop_at_exit() noexcept {
    static_cast<void>(std::atexit([] { immortal<DeferredQueue>().stop_background(); }));
  }

  void add(DeferredTask& task) noexcept {
    {
      const Locked guard{lock_};
      Round* round = rounds_;
      while (round != nullptr && round->trying != &task) round = round->next_round;
      if (round != nullptr) {
        round->deferred_again = true;
      } else if (task.next_in_queue == nullptr) {
        link_before(ends_, task);
        ++tasks_;
      }
    }
    start_background();
  }

  void run_in_foreground(Occasion occasion) noexcept {
    if (tasks_.load() == 0) return;
    if (const ThreadState& thread = this_thread(); thread.callback_depth != 0 || thread.in_clean_up) return;
    run_round(occasion);
    if (tasks_.load() != 0) start_background();
  }

 private:
  void on_synchronization() noexcept override { run_in_foreground(Occasion::synchronization); }

  /// True if a task finished.
  bool run_round(Occasion occasion) noexcept {
    ThreadState& thread = this_thread();
    thread.in_clean_up = true;
    Round round{occasion};
    bool progress = false;
    const Locked guard{lock_};
    round.next_round = std::exchange(rounds_, &round);
    link_before(*ends_.next_in_queue, round);
    BackOff back_off;
    for (DeferredLink* next = round.next_in_queue; next != &ends_; next = round.next_in_queue) {
      if (occasion == Occasion::background && stopped_.load()) break;
      if (next->kind_in_queue == LinkKind::round && round.waits_for(static_cast<Round&>(*next))) {
        lock_.unlock();
        back_off.pause();
        lock_.lock();
      } else if (round.wants(*next)) {
        progress |= try_task(round, static_cast<DeferredTask&>(*next));
        back_off = {};
      } else {
        unlink(round);
        link_before(*next->next_in_queue, round);
      }
    }
    end_round(round);
    thread.in_clean_up = false;
    return progress;
  }

  bool try_task(Round& round, DeferredTask& task) noexcept FOREBAY_REQUIRES(lock_) {
    unlink(task);
    round.trying = &task;
    round.trying_action = task.kind_in_queue == LinkKind::action;
    lock_.unlock();
    // A synchronisation takes an action only if it is due or has a condition, so it asks about no marks.
    if (round.trying_action) static_cast<DeferredAction&>(task).ask_driver(round.busy);
    const bool finished = task.try_finish();
    lock_.lock();
    round.trying = nullptr;
    if (std::exchange(round.deferred_again, false) || !finished) {
      link_before(round, task);
    } else {
      --tasks_;
    }
    return finished;
  }

  void end_round(Round& round) noexcept FOREBAY_REQUIRES(lock_) {
    unlink(round);
    Round** place = &rounds_;
    while (*place != &round) place = &(*place)->next_round;
    *place = round.next_round;
  }

  void start_background() noexcept {
    if (has_thread_.load() || stopped_.load() || has_thread_.exchange(true)) return;
    if (!succeeds([&] { start_background_thread([this] { poll_until_empty(); }); })) has_thread_ = false;
  }

  void poll_until_empty() noexcept {
    for (auto interval = shortest_poll_interval;;) {
      std::this_thread::sleep_for(interval);
      in_background_round_ = true;
      const bool progress = !stopped_.load() && run_round(Occasion::background);
      in_background_round_ = false;
      interval = progress ? shortest_poll_interval : std::min(2 * interval, longest_poll_interval);
      const Locked guard{lock_};
      if (tasks_.load() == 0 || stopped_.load()) {
        has_thread_ = false;
        return;
      }
    }
  }

  void stop_background() noexcept {
    if (stopped_.exchange(true)) return;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{1};
    for (BackOff back_off; in_background_round_.load() && std::chrono::steady_clock::now() < deadline;) {
      back_off.pause();
    }
  }

  void before_fork() noexcept override FOREBAY_NO_ANALYSIS { lock_.lock(); }
  void after_fork(bool in_child) noexcept override FOREBAY_NO_ANALYSIS {
    if (in_child) {
      has_thread_ = in_background_round_ = false;
      for (Round* each = rounds_; each != nullptr; each = each->next_round) {
        if (each->thread == current_thread) {
          has_thread_ = in_background_round_ = each->occasion == Occasion::background;
          continue;
        }
        if (each->trying != nullptr) --tasks_;
        end_round(*each);
      }
    }
    lock_.unlock();
  }

  SpinLock lock_;
  DeferredLink ends_;
  Round* rounds_ FOREBAY_GUARDED_BY(lock_){};
  std::atomic<std::size_t> tasks_{};  // Queued or being tried. It changes under the lock.
  std::atomic<bool> has_thread_{};
  std::atomic<bool> in_background_round_{};
  std::atomic<bool> stopped_{};
};

void run_or_defer(DeferredAction* task) noexcept {
  if (!in_stream_callback()) {
    // This also records the events, which would otherwise follow whatever is queued next.
    std::vector<const Timeline*> busy;
    task->ask_driver(busy);
    if (task->try_finish()) return;
  }
  // The queue may be much older than the statics that a deleter uses.
  static std::atomic<bool> queued_before;
  if (!queued_before.exchange(true)) DeferredQueue::stop_at_exit();
  defer(*task);
}

}  // namespace

void defer(DeferredTask& task) noexcept {
  immortal<DeferredQueue>().add(task);
}

void run_deferred_tasks() noexcept {
  immortal<DeferredQueue>().run_in_foreground(Occasion::request);
}

void add_marks_of_stream(StreamState& stream, std::vector<Mark>& marks) {
  if (stream.device().lost_in_fork()) return;
  CallCounter calls;
  const Position position = stream.position_after_work(calls);
  marks.push_back(Mark::now(position.capturing() ? *position.graph_inputs : *position.timeline));
  if (position.before_capture != nullptr) marks.push_back(Mark::now(*position.before_capture));
}

void add_marks_of_uses(Address address, std::vector<Mark>& marks) {
  if (address != 0) keeper_of(address, "release")->add_marks_of_uses(address, marks);
}

void run_after(DeviceState& device, std::vector<Mark> marks, std::function<void()> action) {
  if (!device.lost_in_fork())
    run_or_defer(new DeferredAction{device, std::move(marks), {}, std::move(action)});
}

void run_after(StreamState& stream, std::function<void()> action) {
  std::vector<Mark> marks;
  add_marks_of_stream(stream, marks);
  run_after(stream.device(), std::move(marks), std::move(action));
}

void run_when(DeviceState& device, std::function<bool()> condition, std::function<void()> action) {
  if (!device.lost_in_fork())
    run_or_defer(new DeferredAction{device, {}, std::move(condition), std::move(action)});
}

}  // namespace forebay::detail
