#pragma once

#include <bitset>
#include <cstddef>
#include <functional>
#include <map>

#include "backend/backend.hpp"
#include "backend/shared_pages.hpp"
#include "base/fork_safe_mutex.hpp"

namespace forebay::detail {

/// The memory behind the shareable pages of `host` and `sim`: a sparse file for each gibibyte of addresses
/// that has any. A file for each handle would meet the limit on descriptors. With one for all, an importer
/// that outlives this process would keep all of its pages. Thread-safe, and never destroyed.
class SharedFiles {
 public:
  using Attach = std::function<bool(Span part, int file, std::size_t offset)>;

  /// Has `attach` map each part of the pages. Throws `Error`, and the caller then gives them back.
  void take(Span pages, const Attach& attach);
  /// Frees the memory of pages that are no longer mapped, unless it is a parent process's.
  void give_back(Span pages) noexcept;
  /// The front of `wanted`, up to the end of its file.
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
