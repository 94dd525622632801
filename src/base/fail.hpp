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

/// Runs clean-up whose failure nobody can act on, and says whether it worked.
template <class Action>
bool succeeds(Action&& action) noexcept {
  try {
    std::forward<Action>(action)();
    return true;
  } catch (...) {
    return false;
  }
}

/// A driver that fails one call this many times in a row is taken to have lost its device.
inline constexpr int most_driver_tries = 8;

/// As `succeeds`, where a driver's passing failure must not cost memory and a lasting one cannot be helped.
template <class Action>
bool succeeds_with_retries(const Action& action) noexcept {
  for (int tries = 0; tries < most_driver_tries; ++tries) {
    if (succeeds(action)) return true;
  }
  return false;
}

}  // namespace forebay::detail
