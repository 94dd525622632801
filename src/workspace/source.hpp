#pragma once

#include <forebay/pool.hpp>
#include <forebay/stream.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "base/labels.hpp"
#include "device/timeline.hpp"
#include "workspace/file_blocks.hpp"

namespace forebay::detail {

/// Where a workspace or an array gets its blocks.
struct BlockSource {
  Pool pool;
  Stream stream;
  HeldLabel label{};
  /// If set, it gives the blocks in place of the pool. They all have one size, and start on a page.
  std::shared_ptr<FileBlocks> file{};

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment) const;
  /// The pool keeps a block that the CPU writes from reuse until the stream's work is done.
  void free(void* block) const noexcept;
};

/// Whether the CPU may use the pool's blocks whenever it likes.
[[nodiscard]] bool is_host_memory(const Pool& pool) noexcept;
/// The pool that was chosen, which must be of host memory, or else the device's default pinned pool.
[[nodiscard]] Pool host_pool_or_default(const std::optional<Pool>& chosen, const Device& device);

/// Follows the work queued on a lasting stream so far. It calls no driver.
[[nodiscard]] Mark end_of_work(const Stream& stream) noexcept;
/// Blocks until `mark` is done. `action` completes "cannot ...".
void wait_for(const Mark& mark, const Stream& stream, std::string_view action);

}  // namespace forebay::detail
