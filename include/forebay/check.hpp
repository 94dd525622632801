#pragma once

#include <forebay/export.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Checked mode, which `FOREBAY_OPTIONS=check=on` turns on. It needs no call: each finding goes to standard
// error, and fails the program's exit status. These let a test see them. docs/checking.md has the rest.
namespace forebay {

/// One misuse of a block.
struct Finding {
  /// The values are those of `forebay_finding_kind`.
  enum class Kind : std::uint8_t {
    overrun,
    underrun,
    use_after_free,
    double_free,
    race,  ///< Nothing orders work on the block with another stream's, or with a free.
    leak,
  };

  Kind kind{};
  std::string_view label;  ///< Valid for the life of the process, and followed by a zero byte.
  std::size_t bytes{};     ///< The block's size as requested; for a leak, that of all the label's blocks.
  std::string report;      ///< As printed: what happened, and where the block was allocated and freed.
};

/// Whether checked mode is on. Thread-safe. Throws `Error` if `FOREBAY_OPTIONS` is malformed.
[[nodiscard]] FOREBAY_API bool checking();

/// Inspects every guard and every delayed block, and returns what was found since the last call; nothing if
/// checked mode is off. What is taken no longer counts against the exit status. Synchronise first: it waits
/// only a second for queued work. Thread-safe.
[[nodiscard]] FOREBAY_API std::vector<Finding> take_findings();

}  // namespace forebay
