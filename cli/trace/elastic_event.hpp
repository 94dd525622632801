#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace forebay::cli {

/// Memory has left a pool's device, or has come back. It is written as a `fact` row.
struct ElasticEvent {
  enum class Kind : std::uint8_t {
    spill,    ///< A block went to the host.
    spilled,  ///< The host's pages that the pool holds from now on.
    sleep,    ///< A group's live bytes, and its name as the label.
    wake,
  };
  static constexpr std::array<std::string_view, 4> names{"spill", "spilled", "sleep", "wake"};

  Kind kind{};
  std::uint64_t bytes{};
  std::string label;
  std::uint16_t source{};
  std::uint64_t time{};  ///< As an event's. It means nothing unless the clock is in nanoseconds.
};

}  // namespace forebay::cli
