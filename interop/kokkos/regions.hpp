#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace forebay::kokkos {

/// Open profiling regions, as a module's path: "solve.assemble". What does not fit is left out of it.
/// It has no destructor, so a thread's own copy still works in static destructors.
class RegionPath {
 public:
  void push(std::string_view name) noexcept {
    if (depth_++ >= starts_.size()) return;
    starts_[depth_ - 1] = static_cast<std::uint16_t>(length_);
    if (length_ != 0 && !name.empty()) append(".");
    append(name);
  }

  /// Does nothing if no region is open.
  void pop() noexcept {
    if (depth_ != 0 && --depth_ < starts_.size()) length_ = starts_[depth_];
  }

  [[nodiscard]] std::string_view text() const noexcept { return {text_.data(), length_}; }

 private:
  void append(std::string_view part) noexcept {
    length_ += part.copy(text_.data() + length_, text_.size() - length_);
  }

  std::array<char, 1024> text_{};
  std::array<std::uint16_t, 64> starts_{};
  std::size_t length_{};
  std::size_t depth_{};
};

}  // namespace forebay::kokkos
