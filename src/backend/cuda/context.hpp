#pragma once

#include <forebay/error.hpp>

#include <atomic>
#include <mutex>
#include <string>

#include "backend/backend.hpp"
#include "backend/cuda/driver.hpp"

namespace forebay::detail::cuda {

/// One device's primary context, which the CUDA runtime shares. It is retained at the first use and never
/// released. An error that kills it is remembered, and from then on the driver is left alone.
class Context {
 public:
  Context(const Driver& driver, CUdevice device, std::string name)
      : driver_{driver}, device_{device}, name_{std::move(name)} {}

  [[nodiscard]] const Driver& driver() const noexcept { return driver_; }
  [[nodiscard]] CUdevice device() const noexcept { return device_; }
  /// "cuda:N".
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] bool dead() const noexcept { return dead_; }
  /// Throws `Error` if the context is dead or the driver is gone.
  [[nodiscard]] CUcontext handle();
  /// Leaves it current on a thread that has no context.
  void ensure_current();

  /// Throws `Error` unless `result` is success.
  void check(const char* call, CUresult result) {
    if (result != CUDA_SUCCESS) report(call, result);
  }

  /// Runs `action(Current&)`, which a free may depend on and so must not fail at exit or in a forked child.
  /// There it is skipped.
  template <class Action>
  void unless_gone(Action action);
  /// The same for giving something back, which a dead context has no need of either.
  template <class Action>
  void release(Action action);

 private:
  [[noreturn]] void report(const char* call, CUresult result);
  [[noreturn]] void report_death() const;

  const Driver& driver_;
  CUdevice device_;
  std::string name_;
  std::atomic<CUcontext> handle_{};
  std::atomic<bool> dead_{};
  std::mutex death_mutex_;
  std::string cause_of_death_;  ///< Written once, before `dead_`.
};

/// What a stream's capture is, for the calls that add to it.
struct Capture : CaptureStatus {
  CUgraph graph{};

  [[nodiscard]] bool active() const noexcept { return state == State::capturing; }
};

/// The only way to call the driver on a context. While it lives the context is current, and this thread is in
/// the relaxed capture mode, so that no call invalidates an unrelated capture. Both are then put back.
class Current {
 public:
  explicit Current(Context& context);
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current();

  /// Throws `Error` if it fails.
  template <class Pointer, class... Arguments>
  void call(Function<Pointer> Driver::* function, Arguments... arguments) {
    static_cast<void>(call_unless(CUDA_SUCCESS, function, arguments...));
  }

  /// False where the driver answers `expected`.
  template <class Pointer, class... Arguments>
  [[nodiscard]] bool call_unless(CUresult expected, Function<Pointer> Driver::* function,
                                 Arguments... arguments) {
    const auto& [name, pointer] = context_.driver().*function;
    const CUresult result = pointer(arguments...);
    if (result == expected) return false;
    context_.check(name, result);
    return true;
  }

  /// Never harms a capture.
  [[nodiscard]] Capture capture_of(CUstream stream);
  /// The same before queuing work: throws `Error` where that would invalidate another stream's capture.
  [[nodiscard]] Capture prepare(CUstream stream);
  /// A `CUmemorytype`, or 0 for memory that the driver does not know.
  [[nodiscard]] unsigned memory_type(CUdeviceptr address);

 private:
  void pop() noexcept;

  Context& context_;
  bool pushed_{};
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

template <class Action>
void Context::unless_gone(Action action) {
  if (driver_is_gone()) return;
  try {
    Current current{*this};
    action(current);
  } catch (const Error&) {
    if (!driver_is_gone()) throw;
  }
}

template <class Action>
void Context::release(Action action) {
  if (dead_) return;
  try {
    unless_gone(action);
  } catch (const Error&) {
    if (!dead_) throw;
  }
}

}  // namespace forebay::detail::cuda
