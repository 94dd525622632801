#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace forebay::cli {

inline constexpr std::array<std::string_view, 4> peer_names{"system", "tcmalloc", "jemalloc", "mimalloc"};

/// A peer's library is not installed, or cannot be loaded.
class PeerMissing : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

[[noreturn]] void throw_peer_exhausted(std::size_t bytes);

/// A competing allocator as the timed loops see it: bare calls, with no streams.
struct PeerAllocator {
  void* (*memalign)(std::size_t alignment, std::size_t bytes);
  void (*release)(void* block);
  std::size_t alignment;

  void allocate(std::size_t bytes, std::size_t /*stream*/, void*& block) const {
    block = memalign(alignment, bytes);
    if (block == nullptr && bytes != 0) throw_peer_exhausted(bytes);
  }
  void free(void* block, std::size_t /*stream*/) const { release(block); }
};

/// An allocator's library, loaded beside the process's own malloc and never unloaded.
struct Peer {
  PeerAllocator allocator;
  /// What it holds from the system now, in use or cached, by its own count.
  std::function<std::size_t()> held_bytes;
};

/// Loads one of `peer_names`, from `folder` alone unless that is empty. Throws `PeerMissing`. It sets
/// environment variables, so call it before any thread starts.
[[nodiscard]] Peer load_peer(std::string_view name, const std::string& folder, std::size_t alignment);

}  // namespace forebay::cli
