#pragma once

#include <forebay/block.hpp>
#include <forebay/error.hpp>
#include <forebay/label.hpp>

#include <atomic>
#include <exception>
#include <optional>
#include <string_view>

#include "base/borrowed_labels.hpp"

namespace forebay::plugins {

/// Says where the calling thread is in its program. The text lasts until that thread's next call.
using Locator = std::string_view (*)();
/// Null while blocks are not labelled.
inline std::atomic<Locator> locator;

/// Keeps an allocation's error for `forebay_plugin_error` and `forebay_plugin_failures`.
[[gnu::cold]] void note_failure(const std::exception& error) noexcept;

// These two keep no label for the life of the process, as the public functions do.

[[nodiscard]] inline bool thread_has_label() {
  const detail::BorrowedLabels borrowed;
  return !current_label().empty();
}

[[nodiscard]] inline std::optional<BlockInfo> find_unlabelled(const void* pointer) {
  const detail::BorrowedLabels borrowed;
  std::optional<BlockInfo> block = forebay::find(pointer);
  if (block) block->label = {};
  return block;
}

/// Runs an allocation that a library asked for, under the label of its source line, and counts a failure.
template <class Allocate>
void* serve_or_throw(const Allocate& allocate) {
  try {
    const Locator locate = locator.load(std::memory_order_acquire);
    if (locate == nullptr || thread_has_label()) [[likely]]
      return allocate();
    const LabelScope scope{locate()};
    return allocate();
  } catch (const std::exception& error) {
    note_failure(error);
    throw;
  }
}

/// The same for a hook that cannot throw. Null if it fails.
template <class Allocate>
void* serve(const Allocate& allocate) noexcept {
  try {
    return serve_or_throw(allocate);
  } catch (const std::exception&) {
    return nullptr;
  }
}

/// Counts `error`, which is being handled, as suppressed, unless it has the `expected` code.
[[gnu::cold]] void suppress(const std::exception& error, std::optional<ErrorCode> expected,
                            const char* function) noexcept;

/// For a hook that has no way to report a failure. A refusal with the `expected` code is an answer, and no
/// error.
template <class Action>
bool succeeds(const Action& action, std::optional<ErrorCode> expected = {},
              const char* caller = __builtin_FUNCTION()) noexcept {
  try {
    action();
    return true;
  } catch (const std::exception& error) {
    suppress(error, expected, caller);
    return false;
  }
}

}  // namespace forebay::plugins
