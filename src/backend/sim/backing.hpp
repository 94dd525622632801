#pragma once

#include <cstddef>

#include "base/span.hpp"

namespace forebay::detail {

/// The system's memory behind a simulated device, committed as it is touched. It has no capacity of its own.
/// Null or false means that the system refused. Thread-safe.
class Backing {
 public:
  [[nodiscard]] virtual void* allocate(std::size_t bytes, std::size_t alignment) = 0;
  virtual void release(void* base, std::size_t bytes) = 0;

  [[nodiscard]] virtual void* reserve(std::size_t bytes) = 0;
  virtual void unreserve(void* base, std::size_t bytes) = 0;
  [[nodiscard]] virtual bool commit(void* at, std::size_t bytes) = 0;
  virtual void decommit(void* at, std::size_t bytes) = 0;
  /// The same two for part of a file, which keeps its contents. A reservation uses one pair or the other.
  [[nodiscard]] virtual bool attach(Span part, int file, std::size_t offset) = 0;
  virtual void detach(Span part) = 0;

 protected:
  ~Backing() = default;
};

/// Private memory that the host can touch. A forked child gets a copy.
[[nodiscard]] Backing& open_backing();

}  // namespace forebay::detail
