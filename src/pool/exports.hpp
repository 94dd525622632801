#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace forebay::detail {

/// What only the holder of a block's ticket knows.
using Secret = std::array<std::uint8_t, 16>;

/// An exported block. It has `shared_flag`, so its free takes the slow path, which delays the free while
/// there are importers.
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
