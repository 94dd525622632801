#pragma once

#include <cstddef>

// The system calls on anonymous memory.
namespace forebay::detail {

inline constexpr std::size_t system_page_bytes = 4096;

/// Reserves an inaccessible virtual address range at a multiple of `alignment`. Returns null if the system
/// refuses.
[[nodiscard]] void* reserve_addresses(std::size_t bytes, std::size_t alignment) noexcept;
/// Zeroed memory that is committed as it is touched; null when the system refuses.
[[nodiscard]] void* reserve_zeroed(std::size_t bytes) noexcept;
/// Releases the result of either function above.
void release_addresses(void* base, std::size_t bytes) noexcept;

/// The most virtual address space that one speculative reservation should take. It is less under `ulimit -v`,
/// under sanitizers that leave little address space, and the more `sharers` there are.
[[nodiscard]] std::size_t address_budget(std::size_t sharers = 1) noexcept;

/// Both are 0 if the system does not say.
struct Footprint {
  std::size_t data_bytes{};    ///< Private and writable, touched or not.
  std::size_t shared_bytes{};  ///< Resident, of files and shared mappings.
};
[[nodiscard]] Footprint process_footprint() noexcept;
/// The limit that `ulimit -d` puts on `Footprint::data_bytes`.
[[nodiscard]] std::size_t data_limit() noexcept;
/// What `ulimit -f` allows. Growing a file past it, even one in memory, raises a signal that kills the
/// process.
[[nodiscard]] std::size_t file_size_limit() noexcept;

}  // namespace forebay::detail
