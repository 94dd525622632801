#pragma once

#include <bitset>
#include <cstddef>
#include <functional>
#include <map>

#include "backend/backend.hpp"
#include "backend/shared_pages.hpp"
#include "base/fork_safe_mutex.hpp"

namespace forebay::detail {

/// The memory behind the IPC pages of `host` and `sim`: one sparse memory file for each GiB of address space
/// in use. A file for each handle would exhaust the descriptors. With a single file, an importer that
/// outlives this process would keep all its pages allocated. Thread-safe, and never destroyed.
class SharedFiles {
 public:
  using Attach = std::function<bool(Span part, int file, std::size_t offset)>;

  /// Has `attach` map each part of the pages. Throws `Error`, and the caller then gives them back.
  void take(Span pages, const Attach& attach);
  /// Frees the memory of pages that are no longer mapped, unless it is a parent process's.
  void give_back(Span pages) noexcept;
  /// Describes the start of `wanted`, up to the end of its file.
  [[nodiscard]] SharedPages describe(Span wanted);

 private:
  static constexpr std::size_t file_bytes = gib;

  struct File {
    Descriptor descriptor;
    std::bitset<file_bytes / page_bytes> taken;
  };

  [[nodiscard]] static Span first_part(Span pages) noexcept;
  [[nodiscard]] File& file_at(Address address);

  ForkSafeMutex mutex_{ForkStage::backends};
  std::map<Address, File> files_;
};

/// Puts part of a file in the place of reserved addresses; false when the system refuses.
[[nodiscard]] bool map_file(Span part, int file, std::size_t offset, bool accessible = true) noexcept;
[[noreturn]] void fail_to_map_file();

}  // namespace forebay::detail
