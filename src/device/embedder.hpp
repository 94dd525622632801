#pragma once

#include <forebay/error.hpp>

#include <functional>

// What the Python package and the library agree on. This header is not installed.
namespace forebay::detail {

/// The embedder has ended a wait. As with a failure of the driver, the call has lost nothing.
class FOREBAY_API Interrupted : public Error {
 public:
  Interrupted() : Error{ErrorCode::invalid_state, "a wait was interrupted by a signal"} {}
};

/// An interpreter, whose lock queued work may need and whose signals end a wait. Each member is about the
/// calling thread. The defaults are those of a process that has none.
class Embedder {
 public:
  virtual ~Embedder() = default;

  [[nodiscard]] virtual bool holds_lock() noexcept { return false; }
  /// Runs a part of an allocation or of a page fault that may wait, without the lock.
  virtual void* unlocked(bool /*interruptibly*/, const std::function<void*()>& allocate) {
    return allocate();
  }
  [[nodiscard]] virtual bool interruptible() noexcept { return false; }
  /// Called again and again during a wait. It throws `Interrupted` at most once in a call of the library, so
  /// that a wait which cleans up after the failure is whole.
  virtual void check_signals() {}
};

/// Thread-safe. The embedder must never be destroyed.
FOREBAY_API void set_embedder(Embedder& embedder) noexcept;
[[nodiscard]] bool has_embedder() noexcept;
[[nodiscard]] Embedder& embedder() noexcept;

/// Adds the exception that is being handled to `suppressed_errors`, and logs it as the library's own are.
[[gnu::cold]] FOREBAY_API void suppress_embedders_error(const char* function) noexcept;

/// For the end of a program: prints the failures of callbacks that no synchronisation has reported.
FOREBAY_API void warn_of_unreported_failures();

class BackendEvent;
/// Blocks until the event is done, or throws `Interrupted`.
void await_event(BackendEvent& event);

/// Whether this process's recording has ended early, as on a full disk. Thread-safe.
[[nodiscard]] FOREBAY_API bool recording_has_stopped();

}  // namespace forebay::detail
