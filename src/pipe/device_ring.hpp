#pragma once

#include <forebay/stream.hpp>

#include <atomic>
#include <cstddef>
#include <mutex>

#include "pipe/slots.hpp"

struct forebay_pipe_header;

namespace forebay::detail {

/// The host's side of a ring in memory that only copies can reach. <forebay/pipe_layout.h> explains the
/// protocol. Each call waits for its stream and writes the counters of at most one end, so a kernel may be
/// using the other.
class DeviceRing {
 public:
  /// Writes the header at `block`.
  DeviceRing(void* block, const Slots& slots, std::size_t capacity, const Stream& stream);

  std::size_t fill(const std::byte* packets, std::size_t count, const Stream& stream);
  std::size_t drain(std::byte* packets, std::size_t count, const Stream& stream);
  [[nodiscard]] std::size_t size(const Stream& stream) const;

  void close() noexcept { closed_ = true; }
  [[nodiscard]] bool closed() const noexcept { return closed_; }
  [[nodiscard]] bool finished(const Stream& stream);

 private:
  template <End end, class Byte>
  std::size_t transfer(Byte* packets, std::size_t count, const Stream& stream);
  [[nodiscard]] forebay_pipe_header fetch_header(const Stream& stream) const;

  std::byte* const block_;
  const Slots slots_;
  const std::size_t capacity_;
  std::atomic<bool> closed_{};
  /// Taken once the caller's earlier work is done, so it is held only across this ring's own copies.
  std::mutex transfers_;
};

}  // namespace forebay::detail
