#pragma once

#include <forebay/device.hpp>
#include <forebay/stream.hpp>

#include <cstddef>
#include <optional>
#include <string_view>

// These take a pointer to any byte of a block of any pool, and are thread-safe. Except for `find`, they
// do nothing for null and throw `Error` for a pointer that is in no live block.
namespace forebay {

/// A live block, as it was when asked.
struct BlockInfo {
  void* base{};
  std::size_t bytes{};     ///< As requested.
  std::string_view label;  ///< Valid for the life of the process, and followed by a zero byte.
  Device device;
  MemoryKind memory{};
  bool locked{};
  bool managed{};  ///< It is a managed allocation, and no pool's.
};

/// The block whose requested bytes include `pointer`, if there is one.
[[nodiscard]] FOREBAY_API std::optional<BlockInfo> find(const void* pointer);

/// Declares that `stream` also uses the block. After its free, the block is not reused until that stream has
/// finished what it had been given by then.
FOREBAY_API void record_use(const void* pointer, const Stream& stream);

/// Keeps a block, and its data, through a free. A lock is a flag, not a count.
FOREBAY_API void lock(const void* pointer);
/// Clears the lock. A free that was made meanwhile takes effect now, still ordered after that free's stream.
FOREBAY_API void unlock(const void* pointer);

}  // namespace forebay
