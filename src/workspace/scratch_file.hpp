#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/fork.hpp"

namespace forebay::detail {

/// An open file of a workspace: a header that marks it as one, and then the arena. Its disk space is
/// allocated up front, since a write to a mapped hole raises SIGBUS on a full disk.
class ScratchFile {
 public:
  /// One page, so that the arena can be mapped.
  static constexpr std::size_t header_bytes = 4096;

  /// In a directory, it makes a file with no name. Any other path must be new, empty or a workspace's file,
  /// which it locks and never shortens. Zero bytes take that file's size. A failure leaves the path as it
  /// was.
  ScratchFile(const std::string& path, std::size_t bytes, std::size_t min_bytes = 1);
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  [[nodiscard]] bool temporary() const noexcept { return temporary_; }

 private:
  /// True if it made a file of that name.
  bool open(const std::string& path);
  void prepare(const std::string& path, std::size_t min_bytes);

  // Not a `Descriptor`: a forked child needs it to map the file privately.
  int descriptor_ = -1;
  std::size_t bytes_;
  bool temporary_{};
  const std::uint32_t depth_ = fork_depth();
};

}  // namespace forebay::detail
