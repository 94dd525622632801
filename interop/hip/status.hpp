#pragma once

#include <hip/hip_runtime_api.h>

#include "../../src/base/immortal.hpp"

/// Whether the headers are of this release or a later one. The library answers as their release does.
#define FOREBAY_HIP_SINCE(major, minor) (HIP_VERSION >= (major) * 10000000 + (minor) * 100000)

// HIP's functions are defined inside `extern "C"`. A signature that a release has changed is then an error,
// where it would otherwise be an overload that no program calls.
namespace forebay::hip {

using detail::immortal;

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

// Each gives a call's status, and keeps it for `hipGetLastError`.
hipError_t report_success() noexcept;
/// For the exception being handled.
hipError_t report_exception(const char* function) noexcept;

/// Runs the body of a HIP function.
template <class Body>
hipError_t guarded(const Body& body, const char* function = __builtin_FUNCTION()) noexcept {
  try {
    body();
    return report_success();
  } catch (...) {
    return report_exception(function);
  }
}

/// Gives `hipErrorNotSupported`, and prints the reason the first time that it is given for `subject`.
hipError_t refuse(const char* subject, const char* reason) noexcept;

}  // namespace forebay::hip
