#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace forebay::detail {

/// What only the holder of a block's ticket knows.
using Secret = std::array<std::uint8_t, 16>;

/// A block that has been exported. It is shared, so that its free takes the slow path, where importers
/// hold it back as a lock does.
struct Export {
  std::optional<Secret> secret;  ///< Empty once revoked.
  std::size_t importers{};
  /// A ticket is on its way to a process that has yet to import it.
  bool awaited{};
};

struct ExportedBlock {
  std::size_t bytes{};
  Secret secret{};
};

}  // namespace forebay::detail
