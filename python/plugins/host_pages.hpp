#pragma once

#include <forebay/pool.hpp>

#include <cstddef>

// What calloc and realloc do for large blocks by mapping, done for the private pages of a `host` pool.
namespace forebay::plugins {

/// A block of zeros. A large one is whole pages, of which none is touched unless it is in memory already.
/// Throws as the pool does.
[[nodiscard]] void* allocate_cleared(const Pool& pool, std::size_t bytes);

/// Copies from a block that is about to be freed. A large one's pages go back to the system along the way, so
/// that a growing array is not resident twice.
void move_bytes(void* to, void* from, std::size_t bytes) noexcept;

}  // namespace forebay::plugins
