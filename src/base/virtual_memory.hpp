#pragma once

#include <cstddef>

// The system calls on anonymous memory.
namespace forebay::detail {

inline constexpr std::size_t system_page_bytes = 4096;

/// Inaccessible addresses at a multiple of `alignment`, which commit nothing; null when the system refuses.
[[nodiscard]] void* reserve_addresses(std::size_t bytes, std::size_t alignment) noexcept;
/// Zeroed memory that is committed as it is touched; null when the system refuses.
[[nodiscard]] void* reserve_zeroed(std::size_t bytes) noexcept;
/// Undoes either.
void release_addresses(void* base, std::size_t bytes) noexcept;

/// The most addresses that one speculative reservation should take: less under `ulimit -v` and under tools
/// that leave a program little address space, and less the more `sharers` there are to make one.
[[nodiscard]] std::size_t address_budget(std::size_t sharers = 1) noexcept;

/// Both are 0 if the system does not say.
struct Footprint {
  std::size_t data_bytes{};    ///< Private and writable, touched or not.
  std::size_t shared_bytes{};  ///< Resident, of files and shared mappings.
};
[[nodiscard]] Footprint process_footprint() noexcept;
/// What `ulimit -d` allows of the first.
[[nodiscard]] std::size_t data_limit() noexcept;
/// What `ulimit -f` allows. Growing a file past it, even one in memory, raises a signal that kills the
/// process.
[[nodiscard]] std::size_t file_size_limit() noexcept;

}  // namespace forebay::detail
