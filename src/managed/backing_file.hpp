#pragma once

#include <cstddef>
#include <optional>

#include "base/free_spans.hpp"

namespace forebay::detail::paging {

/// One sparse file in memory holds the host's side of every allocation, so that they use up no descriptors.
/// Call it under the pager's lock.
class BackingFile {
 public:
  BackingFile();

  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }

  /// Offsets that hold nothing; empty if the system refuses.
  [[nodiscard]] std::optional<std::size_t> take(std::size_t bytes);
  void give_back(std::size_t offset, std::size_t bytes) noexcept;

  // The first offset from `from` on that has memory behind it, or has none. `SIZE_MAX` if there is no such.
  [[nodiscard]] std::size_t next_data(std::size_t from) const;
  [[nodiscard]] std::size_t next_hole(std::size_t from) const;

 private:
  [[nodiscard]] bool grow_to(std::size_t bytes) noexcept;
  [[nodiscard]] std::size_t seek(std::size_t from, int what) const;

  int descriptor_ = -1;
  std::size_t bytes_{};
  FreeSpans unused_;
};

}  // namespace forebay::detail::paging
