#pragma once

#include <functional>

#include "support/streams.hpp"

namespace forebay::test {

/// Runs `body` in a new process in which Forebay has not been used yet, with `options` as `FOREBAY_OPTIONS`.
/// The process ends through `exit`, and must do so cleanly and with no failed check. The test's code before
/// this call runs again in that process, so it must not use Forebay.
void in_new_process(const char* options, const std::function<void()>& body);

/// The same, for a `body` that must end its process with a fault.
void expect_fault(const char* options, const std::function<void()>& body);

/// Runs `body` in a fork of this process, which must exit cleanly and with no failed check.
void in_fork(const std::function<void()>& body);

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool sanitized = true;
#elif defined(__has_feature)
inline constexpr bool sanitized = __has_feature(address_sanitizer) || __has_feature(thread_sanitizer);
#else
inline constexpr bool sanitized = false;
#endif

}  // namespace forebay::test
