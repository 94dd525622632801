#pragma once

#include <forebay/shape.hpp>

#include <cstddef>
#include <cstdint>
#include <string>

namespace forebay::detail {

/// As "(5, 5)".
[[nodiscard]] std::string describe(const Shape& shape);
/// Throws `Error` for a type that does not exist, or bytes that overflow.
[[nodiscard]] std::size_t data_bytes(ElementType type, const Shape& shape);

// The record that <forebay/shape.h> reads.
[[nodiscard]] inline std::size_t record_bytes(const Shape& shape) noexcept {
  return (2 * shape.rank() + 4) * sizeof(std::int64_t);
}
void write_record(void* record, ElementType type, const Shape& shape) noexcept;

}  // namespace forebay::detail
