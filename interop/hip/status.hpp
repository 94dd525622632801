#pragma once

#include <hip/hip_runtime_api.h>

namespace forebay::hip {

/// Ends the HIP call in progress with `status`. `reason` must be a literal.
[[noreturn]] void fail(hipError_t status, const char* reason);

inline void require(bool holds, const char* reason, hipError_t status = hipErrorInvalidValue) {
  if (!holds) fail(status, reason);
}

/// What a pointer argument points to.
template <class T>
T& required(T* argument) {
  require(argument != nullptr, "a pointer argument is null");
  return *argument;
}

/// The status for the exception being handled, which also becomes the thread's last error.
hipError_t report_exception(const char* function) noexcept;

/// Runs the body of a HIP function.
template <class Body>
hipError_t guarded(const Body& body, const char* function = __builtin_FUNCTION()) noexcept {
  try {
    body();
    return hipSuccess;
  } catch (...) {
    return report_exception(function);
  }
}

/// Gives `hipErrorNotSupported`, and prints the reason the first time that it is given for `subject`.
hipError_t refuse(const char* subject, const char* reason) noexcept;

}  // namespace forebay::hip
