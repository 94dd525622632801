#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "queue.hpp"

// Copies and fills of boxes, of which a row and a plane are the simple cases. Each checks everything before
// it queues anything, and does nothing for an empty extent.
namespace forebay::hip {

/// Where a box lies in memory.
struct Box {
  const void* base{};
  std::size_t pitch{};  ///< Bytes from one row to the next.
  std::size_t rows{};   ///< Rows from one plane to the next.
  hipPos corner{};
};

enum class Call : std::uint8_t {
  async,     ///< Waits only for a copy with pageable memory, which the caller may reuse at once.
  blocking,  ///< Waits, unless all the memory is the stream's own device's.
  complete,  ///< Always waits.
};

void copy_box(const Box& to, const Box& from, const hipExtent& extent, hipMemcpyKind kind, Queue& queue,
              Call call);
/// The width is in bytes, and a multiple of the pattern's size, which is 1, 2, 4 or 8.
void fill_box(const Box& to, std::span<const std::byte> pattern, const hipExtent& extent, Queue& queue,
              Call call);

}  // namespace forebay::hip
