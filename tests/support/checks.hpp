#pragma once

#include <gtest/gtest.h>
#include <forebay/forebay.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string_view>

namespace forebay::test {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;
inline constexpr std::size_t gib = 1024 * mib;
inline constexpr std::size_t page = 2 * mib;
/// One size that a slab serves and one that best fit does.
inline constexpr std::size_t small_and_large[] = {1000, 300 * kib};

[[nodiscard]] constexpr std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

[[nodiscard]] inline std::uintptr_t address(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

[[nodiscard]] inline void* offset(const void* pointer, std::size_t bytes) {
  return reinterpret_cast<void*>(address(pointer) + bytes);
}

[[nodiscard]] inline bool overlap(const void* a, const void* b, std::size_t bytes_each) {
  return address(a) < address(b) + bytes_each && address(b) < address(a) + bytes_each;
}

using Words = std::initializer_list<std::string_view>;

[[nodiscard]] testing::AssertionResult mentions(std::string_view message, Words words);

/// Whether `action` throws an `Error` with this code, whose message has each of `words`.
[[nodiscard]] testing::AssertionResult fails_with(ErrorCode code, const std::function<void()>& action,
                                                  Words words = {});

/// Whether host memory has `value` in every byte.
[[nodiscard]] testing::AssertionResult all_equal(const void* host, std::size_t bytes, std::uint8_t value);

/// The same for memory anywhere, read through `stream`, which is synchronised.
[[nodiscard]] testing::AssertionResult holds(const void* data, std::size_t bytes, std::uint8_t value,
                                             const Stream& stream);

/// Whether the pool is valid, has nothing in use and, once collected, holds nothing from the driver.
[[nodiscard]] testing::AssertionResult lost_nothing(const Pool& pool);

/// A new block with `value` queued for every byte.
[[nodiscard]] void* allocate_filled(const Pool& pool, std::size_t bytes, std::uint8_t value,
                                    const Stream& stream);

}  // namespace forebay::test

/// Expects `expression` to throw an `Error` whose code is `ErrorCode::code`, and which names any more
/// arguments.
#define EXPECT_ERROR(code, expression, ...) \
  EXPECT_TRUE(                              \
      ::forebay::test::fails_with(::forebay::ErrorCode::code, [&] { (void)(expression); }, {__VA_ARGS__}))
