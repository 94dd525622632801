#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace forebay::detail {

enum class End : std::uint8_t { write, read };

[[nodiscard]] constexpr End opposite(End end) noexcept {
  return end == End::write ? End::read : End::write;
}

/// Packets in a row. Positions count from the first packet that the pipe ever held.
struct Run {
  std::uint64_t start{};
  std::size_t count{};
};

/// Where a ring keeps its packets.
struct Slots {
  std::byte* data{};
  std::size_t packet_bytes{};
  /// A power of two.
  std::size_t count{};

  [[nodiscard]] std::size_t index_of(std::uint64_t position) const noexcept { return position & (count - 1); }
  [[nodiscard]] std::byte* at(std::uint64_t position) const noexcept {
    return data + index_of(position) * packet_bytes;
  }
  /// How many of the run's packets lie before the ring's end. The rest start at `data`.
  [[nodiscard]] std::size_t before_wrap(Run run) const noexcept {
    return std::min(run.count, count - index_of(run.start));
  }

  /// Moves a run between the ring and a caller's array, by one or two calls of `copy(to, from, bytes)`.
  template <End end, class Byte, class Copy>
  void transfer(Run run, Byte* packets, const Copy& copy) const {
    const auto move = [&](std::byte* in_ring, Byte* outside, std::size_t bytes) {
      if constexpr (end == End::write) {
        copy(in_ring, outside, bytes);
      } else {
        copy(outside, in_ring, bytes);
      }
    };
    const std::size_t first = before_wrap(run) * packet_bytes;
    const std::size_t second = run.count * packet_bytes - first;
    move(at(run.start), packets, first);
    if (second != 0) [[unlikely]] {
      move(data, packets + first, second);
    }
  }
};

}  // namespace forebay::detail
