#pragma once

#include <forebay/label.hpp>

#include <atomic>
#include <exception>
#include <string_view>

namespace forebay::plugins {

/// Says where the calling thread is in its program. The text lasts until that thread's next call.
using Locator = std::string_view (*)();
/// Null while blocks are not labelled.
inline std::atomic<Locator> locator;

/// Keeps the error for `forebay_plugin_error` and `forebay_plugin_failures`.
[[gnu::cold]] void note_failure(const std::exception& error) noexcept;

/// Runs an allocation that a library asked for, under the label of its source line. Null if it throws.
template <class Allocate>
void* serve(const Allocate& allocate) noexcept {
  try {
    const Locator locate = locator.load(std::memory_order_acquire);
    if (locate == nullptr || !current_label().empty()) [[likely]]
      return allocate();
    const LabelScope scope{locate()};
    return allocate();
  } catch (const std::exception& error) {
    note_failure(error);
    return nullptr;
  }
}

/// For a hook that has no way to report a failure.
template <class Action>
bool succeeds(const Action& action) noexcept {
  try {
    action();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace forebay::plugins
