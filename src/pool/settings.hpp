#pragma once

#include <forebay/pool.hpp>

#include <cstddef>
#include <optional>

#include "device/device_state.hpp"
#include "pool/storage.hpp"

namespace forebay::detail {

/// A pool's options, with every default filled in and checked against its device.
struct Settings {
  MemoryKind memory{};
  MemorySource* source{};
  Traits traits;
  std::optional<std::size_t> limit;
  std::size_t capacity{};  ///< The device's whole memory of this kind.
  std::size_t largest_block{};
  std::size_t step{};
  std::size_t initial{};
  std::optional<std::size_t> release_threshold;
  std::optional<std::size_t> pending_limit;
  bool thread_caches{};
  /// It is recorded or checked, so no call may take a shortcut.
  bool watched{};

  /// Whether frees and synchronisations have more to do than book-keeping.
  [[nodiscard]] bool needs_tidying() const noexcept { return release_threshold || traits.poisoned; }
  [[nodiscard]] bool frees_by_shortcut() const noexcept { return !needs_tidying() && !watched; }
};

/// Throws `Error` for options that cannot work.
[[nodiscard]] Settings settle_options(DeviceState& device, const PoolOptions& options);

/// Throws `Error` unless `bytes` can be a step.
void check_step(std::size_t bytes);

}  // namespace forebay::detail
