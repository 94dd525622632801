#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "check/patterns.hpp"
#include "device/stream_state.hpp"

namespace forebay::detail {

/// Reads and writes guard and poison patterns in one kind of memory. It bypasses bounds checks, the pool's
/// counters and the tracking of stream order. Reads come before writes, and their bytes are appended to
/// `seen` in order.
class Probe {
 public:
  Probe(DeviceState& device, MemoryKind memory) noexcept;
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  ~Probe() = default;

  /// The CPU reaches the memory, so `run` calls no driver and is thread-safe.
  [[nodiscard]] bool is_direct() const noexcept { return direct_; }
  /// For memory that no queued work writes. It waits for none. One thread at a time. Throws `Error` if the
  /// driver fails.
  void run(const Patterns& reads, std::uint8_t* seen, const Patterns& writes);
  /// Ends the stream that `run` uses.
  void close() noexcept;

  [[nodiscard]] bool can_queue_on(const StreamState& stream) const noexcept;
  /// Queues the reads and writes on the stream, and returns the mark behind them. After a failure it returns
  /// nothing, and nothing is left queued. Thread-safe.
  [[nodiscard]] std::optional<Mark> queue(StreamState& stream, const Patterns& reads, std::uint8_t* seen,
                                          const Patterns& writes) const noexcept;

 private:
  [[nodiscard]] Operand operand_at(Address address) const noexcept;
  void enqueue(Backend& backend, NativeStream stream, const Patterns& reads, std::uint8_t* seen,
               const Patterns& writes) const;

  DeviceState& device_;
  const MemoryKind memory_;
  const bool direct_;
  std::optional<NativeStream> own_stream_;
};

}  // namespace forebay::detail
