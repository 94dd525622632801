#pragma once

#include <forebay/buffer.hpp>

#include "device/ordered_memory.hpp"

namespace forebay::detail {

/// The same for every handle of the buffer. Throws `Error` for an invalid one. Thread-safe.
[[nodiscard]] FOREBAY_API const OrderedMemory& ordered_memory_of(const Buffer& buffer);

}  // namespace forebay::detail
