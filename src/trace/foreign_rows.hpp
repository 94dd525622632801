#pragma once

#include <forebay/export.h>

#include <cstdint>
#include <string_view>

// How a profiling hook records another allocator beside the pools. This header is not installed. All of
// these are thread-safe, and do nothing while there is no recording.
namespace forebay::detail {

/// The `id` and the `label` of its `pool` row.
struct ForeignPool {
  std::string_view device;
  std::string_view allocator;
};

/// A hook's events need not pair up. An allocation at a live address ends the earlier block.
FOREBAY_API void record_foreign_allocation(ForeignPool pool, std::uint64_t address, std::uint64_t bytes,
                                           std::string_view label) noexcept;
/// Does nothing for an address that is not live.
FOREBAY_API void record_foreign_free(ForeignPool pool, std::uint64_t address) noexcept;

/// Gives each later block that has no module, a pool's too, the path that `current` returns on the allocating
/// thread; empty is none. `current` runs under the recording's lock. Only the first call counts.
FOREBAY_API void set_region_source(std::string_view (*current)() noexcept);

}  // namespace forebay::detail
