#pragma once

#include <forebay/shape.hpp>

#include <cstdint>
#include <string>

namespace forebay::detail {

/// The `forebay_type` of the C API and of the shape record.
[[nodiscard]] constexpr std::uint32_t code_of(ElementType type) noexcept {
  return static_cast<std::uint32_t>(type.kind) << 16 | type.bytes;
}
/// Throws `Error` for a code that names no type.
[[nodiscard]] ElementType type_of(std::uint32_t code);

/// Throws `Error` unless that kind comes in that size.
void check_type(ElementType type);
/// As "float32".
[[nodiscard]] std::string describe(ElementType type);

/// Throws `Error`, with nothing written, if the types do not convert or the value does not fit.
void convert(const void* value, ElementType from, void* out, ElementType to);

}  // namespace forebay::detail
