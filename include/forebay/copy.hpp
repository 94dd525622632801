#pragma once

#include <forebay/stream.hpp>

#include <cstddef>
#include <cstdint>

namespace forebay {

/// Queues a copy between any two places: blocks of any pool, or ordinary host memory. Both sides must stay
/// valid until it has run; a block of another device than the stream's is kept as by `record_use`.
/// Throws `Error` if a side is null, was freed, runs past its block or overlaps the other. Thread-safe.
FOREBAY_API void copy(void* to, const void* from, std::size_t bytes, const Stream& stream);
/// On the default stream of the device that holds `to`; if that is `host` or none, of the one that holds
/// `from`.
FOREBAY_API void copy(void* to, const void* from, std::size_t bytes);

/// Queues setting each byte of a range. Checks and throws as `copy` does. Thread-safe.
FOREBAY_API void fill(void* to, std::uint8_t value, std::size_t bytes, const Stream& stream);
/// On the default stream of the device that holds `to`.
FOREBAY_API void fill(void* to, std::uint8_t value, std::size_t bytes);

}  // namespace forebay
