#pragma once

#include <forebay/error.hpp>

#include <utility>

#include "base/text.hpp"

namespace forebay::detail {

/// Throws `Error`. The message says what was asked, why it failed and what to do.
template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code,
                                                 fmt::format_string<const Arguments&...> format,
                                                 const Arguments&... arguments) {
  throw Error{code, format_text(format, fmt::make_format_args(arguments...))};
}

/// Counts the exception that is being handled, and prints it if the option `log_errors` is on.
[[gnu::cold]] void note_suppressed_error(const char* function) noexcept;
void log_suppressed_errors() noexcept;

/// Runs clean-up whose failure no caller could act on. An exception is counted and suppressed, and the result
/// is then false.
template <class Action>
bool succeeds(Action&& action, const char* caller = __builtin_FUNCTION()) noexcept {
  try {
    std::forward<Action>(action)();
    return true;
  } catch (...) {
    note_suppressed_error(caller);
    return false;
  }
}

/// How often a driver call is tried when no caller could act on its failure. The tries follow each other at
/// once. If all fail, the device is assumed to be lost, and nothing is kept for a later try.
inline constexpr int max_driver_tries = 8;

/// Throws the last failure. The action must be safe to repeat.
template <class Action>
void with_retries(const Action& action, const char* caller = __builtin_FUNCTION()) {
  for (int tries = 1; tries < max_driver_tries; ++tries) {
    if (succeeds(action, caller)) return;
  }
  action();
}

template <class Action>
bool succeeds_with_retries(const Action& action, const char* caller = __builtin_FUNCTION()) noexcept {
  return succeeds([&] { with_retries(action, caller); }, caller);
}

}  // namespace forebay::detail
