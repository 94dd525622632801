#pragma once

namespace forebay::plugins {

/// Waits for every stream of a GPU that Forebay has opened, those that it has never seen included. It must
/// not be called during a capture. False if the driver fails.
[[nodiscard]] bool synchronize_context(int device) noexcept;

}  // namespace forebay::plugins
