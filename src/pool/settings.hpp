#pragma once

#include <forebay/pool.hpp>

#include <cstddef>
#include <optional>

#include "device/device_state.hpp"

namespace forebay::detail {

/// What is fixed about a pool's memory.
struct Traits {
  bool paged{};  ///< It grows by mapping pages (VMM), and not by whole driver allocations.
  bool exact{};
  /// The driver orders access by whole allocation, as OpenCL does, so a segment changes stream only when it
  /// is empty.
  bool stream_bound{};
  /// The CPU writes it, so even the freeing stream must wait for a free to complete.
  bool cpu_written{};
  bool process_memory{};
  /// AddressSanitizer is running, and CPU code can touch these addresses.
  bool poisoned{};
  std::size_t alignment{};
};

/// Which paths a pool's allocations and frees may take.
enum class Mode : std::uint8_t {
  uncached,      ///< Only the slow path, with no thread caches.
  instrumented,  ///< Only the slow path, since each call is recorded, poisoned or followed by a trim.
  fast,          ///< The fast and locked paths are tried first.
};

/// A pool's options, with every default filled in and checked against its device.
struct Settings {
  MemoryKind memory{};
  MemorySource* source{};
  Traits traits;
  Mode mode{};
  std::optional<std::size_t> first_limit;
  std::size_t capacity{};  ///< The device's whole memory of this kind.
  std::size_t largest_block{};
  std::size_t step{};
  std::size_t initial{};
  std::optional<std::size_t> release_threshold;
  std::optional<std::size_t> pending_limit;

  /// Whether frees and synchronisations have more to do than book-keeping.
  [[nodiscard]] bool trims_eagerly() const noexcept {
    return release_threshold.value_or(SIZE_MAX) < capacity || traits.poisoned;
  }
};

// These throw `Error` for values that cannot work.
[[nodiscard]] Settings resolve_options(DeviceState& device, const PoolOptions& options);
/// Checks that the pool can map pages of this kind. `action` completes "cannot ... on sim:0".
void check_pages(DeviceState& device, const Settings& settings, PageKind kind, std::string_view action);
void check_step(std::size_t bytes);
void check_limit(std::size_t bytes, const Traits& traits);

}  // namespace forebay::detail
