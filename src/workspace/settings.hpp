#pragma once

#include <forebay/workspace.hpp>

#include "base/bytes.hpp"

namespace forebay::detail {

/// Throws `Error` for options that cannot work with a stream of `device`.
const WorkspaceOptions& checked(const WorkspaceOptions& options, const Device& device);

/// The most slots of a cyclic workspace. Each has its own blocks, and the counters add them all up.
inline constexpr std::size_t max_slots = 1024;

/// One slot's share of an arena's `bytes`, such that each starts at a multiple of `alignment`.
[[nodiscard]] inline std::size_t slot_bytes(std::size_t bytes, std::size_t slots,
                                            std::size_t alignment = Cursor::largest_alignment) noexcept {
  return slots == 1 ? bytes : align_down(bytes / slots, alignment);
}

}  // namespace forebay::detail
