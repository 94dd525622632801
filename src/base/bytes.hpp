#pragma once

#include <cstddef>
#include <cstdint>

namespace forebay::detail {

inline constexpr std::size_t kib = std::size_t{1} << 10;
inline constexpr std::size_t mib = std::size_t{1} << 20;
inline constexpr std::size_t gib = std::size_t{1} << 30;
inline constexpr std::size_t cache_line_bytes = 64;

/// Device addresses are numbers: most cannot be dereferenced here.
using Address = std::uintptr_t;

[[nodiscard]] inline Address address_of(const void* pointer) noexcept {
  return reinterpret_cast<Address>(pointer);
}

[[nodiscard]] inline void* pointer_to(Address address) noexcept {
  return reinterpret_cast<void*>(address);
}

// `unit` is a power of two.
[[nodiscard]] constexpr std::size_t align_down(std::size_t value, std::size_t unit) noexcept {
  return value & ~(unit - 1);
}

[[nodiscard]] constexpr std::size_t align_up(std::size_t value, std::size_t unit) noexcept {
  return align_down(value + unit - 1, unit);
}

}  // namespace forebay::detail
