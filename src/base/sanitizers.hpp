#pragma once

#include <cstddef>

#include "base/bytes.hpp"

// Weak, so that a program built with AddressSanitizer gets poisoning from an ordinary build of the library.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(const volatile void*, std::size_t);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void*,
                                                                             std::size_t);
[[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void*);
}
// NOLINTEND(readability-identifier-naming)

namespace forebay::detail {

[[nodiscard]] inline bool under_address_sanitizer() noexcept {
  return __asan_poison_memory_region != nullptr;
}

[[nodiscard]] inline bool under_thread_sanitizer() noexcept {
  return __tsan_acquire != nullptr;
}

inline void poison(Address address, std::size_t bytes) noexcept {
  if (under_address_sanitizer()) __asan_poison_memory_region(pointer_to(address), bytes);
}

inline void unpoison(Address address, std::size_t bytes) noexcept {
  if (under_address_sanitizer()) __asan_unpoison_memory_region(pointer_to(address), bytes);
}

}  // namespace forebay::detail
