#include "backend/cuda/host_calls.hpp"

#include <sys/mman.h>

#include <memory>
#include <tuple>
#include <utility>

#include "backend/work_queue.hpp"
#include "base/fail.hpp"
#include "base/virtual_memory.hpp"

namespace forebay::detail::cuda {
namespace {

using HostFunction = std::function<void()>;
using Callback = std::function<void(CUresult)>;

// A whole page on every system, so that registering it pins nothing else.
constexpr std::size_t signal_batch_bytes = 64 * kib;

// Unlike a host function, a stream callback also runs after a device error, and so can clean up.
void add_callback(Current& current, CUstream stream, Callback callback) {
  auto owned = std::make_unique<Callback>(std::move(callback));
  const CUstreamCallback run = [](CUstream /*stream*/, CUresult status, void* data) {
    (*std::unique_ptr<Callback>{static_cast<Callback*>(data)})(status);
  };
  current.call(&Driver::stream_add_callback, stream, run, static_cast<void*>(owned.get()), 0U);
  std::ignore = owned.release();
}

// A queue of its own, so that it waits for no other function.
void run_on_worker(HostFunction work) {
  WorkQueue::create()->push(std::move(work));
}

bool may_run(CUresult status) {
  return status == CUDA_SUCCESS && !driver_is_gone();
}

// What a function holds may call the driver as it is destroyed, which the driver's own threads must not do.
void destroy_elsewhere(HostFunction* function) noexcept {
  succeeds([function] { run_on_worker([function] { delete function; }); });
}

// A graph runs the function at each launch, so the graph and its instances own it.
void add_to_graph(Current& current, CUstream stream, CUgraph graph, HostFunction function) {
  const CUhostFn run = [](void* data) { (*static_cast<HostFunction*>(data))(); };
  current.call(&Driver::launch_host_function, stream, run,
               give_to_graph(current, graph, std::move(function)));
}

}  // namespace

void* give_to_graph(Current& current, CUgraph graph, HostFunction function) {
  auto owned = std::make_unique<HostFunction>(std::move(function));
  const CUhostFn destroy = [](void* data) { destroy_elsewhere(static_cast<HostFunction*>(data)); };
  CUuserObject object = nullptr;
  current.call(&Driver::user_object_create, &object, static_cast<void*>(owned.get()), destroy, 1U,
               unsigned{CU_USER_OBJECT_NO_DESTRUCTOR_SYNC});
  void* const data = owned.release();
  try {
    current.call(&Driver::graph_retain_user_object, graph, object, 1U, unsigned{CU_GRAPH_USER_OBJECT_MOVE});
  } catch (...) {
    succeeds([&] { current.call(&Driver::user_object_release, object, 1U); });
    throw;
  }
  return data;
}

void call_on_driver_thread(Current& current, CUstream stream, HostFunction function) {
  add_callback(current, stream, [function = std::move(function)](CUresult status) mutable {
    if (may_run(status)) function();
    succeeds([&] { destroy_elsewhere(new HostFunction{std::exchange(function, nullptr)}); });
  });
}

struct HostCalls::Job {
  enum class State : std::uint8_t { queued, taken, finished };

  /// True once: for the worker that will run it, or for the caller that withdraws it.
  bool take() noexcept {
    State expected = State::queued;
    return state.compare_exchange_strong(expected, State::taken);
  }

  void finish() noexcept {
    state = State::finished;
    state.notify_all();
  }

  void wait() const noexcept {
    for (State seen = state; seen != State::finished; seen = state) state.wait(seen);
  }

  HostFunction function;
  std::atomic<State> state{};
};

void HostCalls::call(Current& current, CUstream stream, const Capture& capture, HostFunction function) {
  if (capture.active()) {
    add_to_graph(current, stream, capture.graph, std::move(function));
  } else if (const std::optional<Signal> signal = take_signal(current)) {
    hand_off(current, stream, std::move(function), *signal);
  } else {
    // Without the lock it could land between the two steps of another thread's hand-off, and run concurrently
    // with that function.
    const std::scoped_lock lock{queuing_[address_of(stream) % queuing_.size()]};
    call_on_driver_thread(current, stream, std::move(function));
  }
}

void HostCalls::hand_off(Current& current, CUstream stream, HostFunction function, const Signal& signal) {
  std::shared_ptr<Job> job;
  const std::scoped_lock lock{queuing_[address_of(stream) % queuing_.size()]};
  try {
    job = std::make_shared<Job>();
    job->function = std::move(function);
    add_callback(current, stream, [this, job, signal](CUresult status) {
      const auto work = [this, job, signal, status] {
        // Destroyed once the stream may go on: what it holds may free memory, which waits for the device.
        HostFunction taken;
        if (job->take()) {
          taken.swap(job->function);
          if (may_run(status)) taken();
          job->finish();
        }
        raise(signal);
      };
      if (!succeeds([&] { run_on_worker(work); })) work();
    });
  } catch (...) {
    raise(signal);
    throw;
  }

  if (await(current, stream, signal)) return;
  try {
    add_callback(current, stream, [job](CUresult /*status*/) { job->wait(); });
  } catch (...) {
    // The stream could not be made to wait. The call fails if the function can still be withdrawn, and
    // otherwise blocks until it has run.
    if (job->take()) {
      job->function = nullptr;
      job->finish();
      throw;
    }
    job->wait();
  }
}

bool HostCalls::await(Current& current, CUstream stream, const Signal& signal) noexcept {
  bool queued = false;
  succeeds([&] {
    queued = current.call_unless(CUDA_ERROR_NOT_SUPPORTED, &Driver::stream_wait_value, stream,
                                 signal.device_word, signal.awaited, unsigned{CU_STREAM_WAIT_VALUE_GEQ});
    if (!queued) can_signal_ = false;
  });
  return queued;
}

std::optional<HostCalls::Signal> HostCalls::take_signal(Current& current) {
  if (!can_signal_) return {};
  std::unique_lock lock{signals_mutex_};
  while (signals_.empty()) {
    lock.unlock();
    if (!add_signals(current)) return {};
    lock.lock();
  }
  Signal signal = signals_.back();
  signals_.pop_back();
  ++signal.awaited;
  return signal;
}

// The words are our own memory, not the driver's, so they can still be written while the driver shuts down.
bool HostCalls::add_signals(Current& current) {
  constexpr std::size_t count = signal_batch_bytes / sizeof(std::uint32_t);
  void* const memory = reserve_zeroed(signal_batch_bytes);
  if (memory == nullptr) return false;
  // Were a child to share these pages, the next write could go to a copy that the device does not watch.
  madvise(memory, signal_batch_bytes, MADV_WIPEONFORK);
  bool registered = false;
  CUdeviceptr device_words = 0;
  if (!succeeds([&] {
        current.call(&Driver::host_register, memory, signal_batch_bytes,
                     unsigned{CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP});
        registered = true;
        // A device that cannot map host memory says so only here.
        current.call(&Driver::host_device_pointer, &device_words, memory, 0U);
      })) {
    if (!registered) release_addresses(memory, signal_batch_bytes);
    can_signal_ = false;
    return false;
  }

  const std::scoped_lock lock{signals_mutex_};
  signals_.reserve(signal_count_ + count);  // So that `raise` never allocates.
  signal_count_ += count;
  for (std::size_t i = 0; i < count; ++i) {
    signals_.push_back({static_cast<std::uint32_t*>(memory) + i, device_words + i * sizeof(std::uint32_t)});
  }
  return true;
}

void HostCalls::raise(const Signal& signal) noexcept {
  std::atomic_ref{*signal.word}.store(signal.awaited);
  const std::scoped_lock lock{signals_mutex_};
  signals_.push_back(signal);
}

}  // namespace forebay::detail::cuda
