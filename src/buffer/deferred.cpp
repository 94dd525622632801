#include "buffer/deferred.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <thread>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "device/lookup.hpp"

namespace forebay::detail {
namespace {

// Nobody waits for the background thread, since a synchronisation does the same work itself.
constexpr std::chrono::milliseconds poll_interval{5};

struct Task {
  enum class State : std::uint8_t { waiting, running, finished };

  DeviceState& device;
  const std::vector<Mark> marks;
  std::function<void()> action;
  std::atomic<State> state{};

  /// From what is known already, with no driver call.
  [[nodiscard]] bool due() const noexcept {
    return !device.capturing() && std::all_of(marks.begin(), marks.end(), std::mem_fn(&Mark::done));
  }

  void ask_driver() const noexcept {
    CallCounter calls;
    // After a failure the work may still be running, and a leak is the only safe outcome.
    for (const Mark& each : marks) succeeds([&] { each.timeline->poll(each.sequence, calls); });
  }

  /// Does nothing if another thread came first.
  void run() noexcept {
    State expected = State::waiting;
    if (!state.compare_exchange_strong(expected, State::running)) return;
    ThreadState& thread = this_thread();
    const bool outer = std::exchange(thread.in_clean_up, true);
    try {
      action();
    } catch (const std::exception& error) {
      succeeds([&] { warn(text("a buffer's deleter threw: {}", error.what())); });
    } catch (...) {
      warn("a buffer's deleter threw something that is not a std::exception");
    }
    action = nullptr;
    thread.in_clean_up = outer;
    state = State::finished;
  }

  /// An action may synchronise, and must then wait neither for itself nor for one that waits for it.
  void wait_while_running() const noexcept {
    if (this_thread().in_clean_up) return;
    for (BackOff back_off; state.load() == State::running;) back_off.pause();
  }
};

using Tasks = std::vector<std::shared_ptr<Task>>;

class Deferred final : ForkParticipant, SynchronizationObserver {
 public:
  Deferred() {
    join_forks(ForkStage::labels);
    observe_synchronization(*this);
    static_cast<void>(std::atexit([] { immortal<Deferred>().stop_background(); }));
  }

  void add(std::shared_ptr<Task> task) {
    {
      const std::lock_guard guard{lock_};
      tasks_.push_back(std::move(task));
      any_ = true;
      if (std::exchange(polling_, true)) return;
    }
    if (succeeds([&] { std::thread{[this] { poll_until_empty(); }}.detach(); })) return;
    const std::lock_guard guard{lock_};
    polling_ = false;
  }

 private:
  Tasks unfinished() {
    const std::lock_guard guard{lock_};
    std::erase_if(tasks_, [](const auto& each) { return each->state.load() == Task::State::finished; });
    any_ = !tasks_.empty();
    return tasks_;
  }

  void on_synchronization() noexcept override {
    if (!any_.load()) return;
    succeeds([&] {
      for (const auto& each : unfinished()) {
        if (each->device.lost_in_fork() || !each->due()) continue;
        each->run();
        each->wait_while_running();
      }
    });
  }

  void poll_once() {
    // A mark that is not done holds up the later ones of its stream, which then need no driver call.
    std::vector<const Timeline*> busy;
    const auto is_busy = [&](const Mark& mark) {
      return !mark.done() && std::find(busy.begin(), busy.end(), mark.timeline) != busy.end();
    };
    for (const auto& task : unfinished()) {
      if (stopped_.load()) return;
      if (task->device.lost_in_fork()) continue;
      if (std::none_of(task->marks.begin(), task->marks.end(), is_busy)) task->ask_driver();
      if (task->due()) task->run();
      for (const Mark& each : task->marks) {
        if (!each.done() && !is_busy(each)) busy.push_back(each.timeline);
      }
    }
  }

  void poll_until_empty() noexcept {
    for (;;) {
      std::this_thread::sleep_for(poll_interval);
      in_round_ = true;
      if (!stopped_.load()) succeeds([&] { poll_once(); });
      in_round_ = false;
      const std::lock_guard guard{lock_};
      polling_ = !tasks_.empty() && !stopped_.load();
      if (!polling_) return;
    }
  }

  /// A deleter must not run beside the destructors of the statics that it uses.
  void stop_background() noexcept {
    stopped_ = true;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{1};
    for (BackOff back_off; in_round_.load() && std::chrono::steady_clock::now() < deadline;) back_off.pause();
  }

  void before_fork() noexcept override { lock_.lock(); }
  void after_fork(bool in_child) noexcept override {
    if (in_child) {
      polling_ = false;
      in_round_ = false;
      for (const auto& each : tasks_) {
        if (each->state.load() == Task::State::running) each->state = Task::State::finished;
      }
    }
    lock_.unlock();
  }

  SpinLock lock_;
  Tasks tasks_;
  bool polling_{};
  std::atomic<bool> any_{};
  std::atomic<bool> in_round_{};
  std::atomic<bool> stopped_{};
};

}  // namespace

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
  if (device.lost_in_fork()) return;
  std::shared_ptr<Task> task{new Task{device, std::move(marks), std::move(action)}};
  if (!in_stream_callback()) {
    // This also records the events, which would otherwise follow whatever is queued next.
    task->ask_driver();
    if (task->due()) {
      task->run();
      return;
    }
  }
  immortal<Deferred>().add(std::move(task));
}

}  // namespace forebay::detail
