#pragma once

#include <cstddef>

#include "base/bytes.hpp"

namespace forebay::detail::paging {

/// What else is to be done to each piece of a copy. It is called on two threads at once, with the piece's
/// offset.
class PieceWork {
 public:
  virtual void before(std::size_t /*offset*/, std::size_t /*bytes*/) noexcept {}
  virtual void after(std::size_t /*offset*/, std::size_t /*bytes*/) noexcept {}

  virtual ~PieceWork() = default;
};

/// Copies between memory that the CPU can reach. A second thread takes some pieces of a large copy if it gets
/// a core in time, so that one piece's page tables change while another is copied. It needs the pager's lock.
void copy_on_host(void* to, const void* from, std::size_t bytes, PieceWork& work) noexcept;

}  // namespace forebay::detail::paging
