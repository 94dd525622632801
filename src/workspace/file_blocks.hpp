#pragma once

#include <forebay/stream.hpp>

#include <cstddef>
#include <memory>
#include <string>

#include "workspace/scratch_file.hpp"

namespace forebay::detail {

/// The blocks of a workspace's host arena, as shared mappings of files.
class FileBlocks {
 public:
  /// Readies one block for each slot, in a `ScratchFile` of `path`. Zero bytes take an existing file's size.
  FileBlocks(std::string path, std::size_t bytes, std::size_t slots);

  [[nodiscard]] const std::string& path() const noexcept { return path_; }
  [[nodiscard]] std::size_t block_bytes() const noexcept { return block_bytes_; }
  /// Whether `allocate` works once each slot has had its block. A named file has no others.
  [[nodiscard]] bool can_replace() const noexcept { return !directory_.empty(); }

  [[nodiscard]] void* allocate();
  /// Unmaps it after the work that is queued on `stream`. Any thread may call it.
  static void free(void* block, const Stream& stream) noexcept;

 private:
  const std::string path_;
  std::shared_ptr<const ScratchFile> file_;  // Until the last slot has its block.
  const std::string directory_;              // Empty for a named file.
  const std::size_t slots_;
  const std::size_t block_bytes_;
  std::size_t taken_{};
};

}  // namespace forebay::detail
