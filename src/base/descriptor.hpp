#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "base/fork.hpp"

namespace forebay::detail {

/// An open file or socket. A forked child closes it at once, since the child would otherwise keep a dead
/// parent's sockets open and its shared memory allocated.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes ownership of a descriptor, even if it throws. A negative number means none.
  explicit Descriptor(int number);
  Descriptor(Descriptor&& other) noexcept : number_{std::exchange(other.number_, -1)}, depth_{other.depth_} {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    std::swap(depth_, other.depth_);
    return *this;
  }
  ~Descriptor();

  /// Negative for none, and in a forked child.
  [[nodiscard]] int number() const noexcept { return depth_ == fork_depth() ? number_ : -1; }
  explicit operator bool() const noexcept { return number() >= 0; }

 private:
  int number_ = -1;
  std::uint32_t depth_ = fork_depth();
};

/// The system's text for an `errno`, with what to do if descriptors have run out.
[[nodiscard]] std::string describe_system_error(int error);

}  // namespace forebay::detail
