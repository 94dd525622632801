#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace forebay::cli {

/// What a program asked of its allocator, whichever tool recorded it. Readers make one with `TraceBuilder`.
struct Trace {
  struct Allocation {
    std::uint64_t bytes{};
  };

  struct Event {
    enum class Kind : std::uint8_t { allocate, free, step };

    Kind kind{};
    std::uint16_t stream{};      ///< Numbered from 0, the default stream, without gaps.
    std::uint32_t allocation{};  ///< An index into `allocations`; unused by a step.
  };

  std::string path;
  std::vector<Allocation> allocations;  ///< In the order made. Some may never be freed.
  std::vector<Event> events;
  std::size_t streams = 1;
  std::uint64_t peak_live_bytes{};

  /// The file's name without its folder and extensions.
  [[nodiscard]] std::string name() const;
};

/// The most streams in a trace. Each may cost a thread in a replay.
inline constexpr std::size_t most_streams = 4096;

/// Reads a trace, plain or gzipped; "-" is standard input. Throws `BadInput` with the file, line and cause.
[[nodiscard]] Trace read_trace(const std::string& path);

/// Deals the allocations out to `streams` streams in turn. Each is freed on its own stream.
[[nodiscard]] Trace spread_over_streams(Trace trace, std::size_t streams);

}  // namespace forebay::cli
