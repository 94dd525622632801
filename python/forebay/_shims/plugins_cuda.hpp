// The part of the plug-ins' library that a shim in C++ calls.
#pragma once

#include <forebay/detail/framework.hpp>
#include <forebay/share.hpp>

#include <optional>

#include "plugins.h"

namespace forebay::plugins {

namespace framework = detail::framework;

enum class Library : std::uint8_t { torch, cupy, others };

struct Allocated {
  void* block;
  /// Then `forebay_plugin_error` says why. Otherwise a null block is a delegated pool's to give.
  bool failed;
};

struct Sent {
  Ticket ticket;
  std::ptrdiff_t offset;  ///< From the start of the block.
};

#pragma GCC visibility push(default)

/// Begins to use the GPU. The allocator is never destroyed. Throws `Error`.
[[nodiscard]] framework::Allocator& allocator_of(int device, Library library);
/// Lets every GPU use every pool, since libraries run kernels on a peer's memory with no word to an
/// allocator. It starts no context.
void admit_peers();
/// The allocator of the process's pinned memory, which is that of the first GPU to be named here.
[[nodiscard]] framework::Allocator& pinned_allocator(int device);
/// Gives a thread that has no context the GPU's, as `cudaMalloc` does. Programs allocate an array for that
/// effect, and then call the driver.
void prepare_thread(int device) noexcept;
/// Allocates on a GPU, or for it, under the label of the caller's source line.
[[nodiscard]] Allocated allocate(int device, framework::Allocator& allocator, std::size_t bytes,
                                 framework::Home& home, const framework::Call& call) noexcept;

/// Empty if the address is in no block of Forebay's. Throws `Error`.
[[nodiscard]] std::optional<Sent> send(const void* address);
/// The import closes with the last reference. Throws `Error`.
[[nodiscard]] std::shared_ptr<void> receive(const Ticket& ticket);

#pragma GCC visibility pop

}  // namespace forebay::plugins
