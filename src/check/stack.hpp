#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"

namespace forebay::detail {

/// Return addresses, innermost first. Equal stacks are one object, which lasts as long as the process.
using Stack = std::vector<Address>;

/// The calling thread's.
[[nodiscard]] const Stack* capture_stack();

/// The frames of one return address, outermost first, each as "file:line in function" or as much of that as
/// is known. It takes no lock that a library's initialiser runs under, so a pool's lock may be held.
[[nodiscard]] std::vector<std::string> frame_texts(Address next);
/// Must be called before `frame_texts`, with no pool's lock held.
void prepare_frame_texts() noexcept;

/// A place in the program that a report shows.
struct Site {
  std::string heading;  ///< Completes "... at:".
  const Stack* stack{};
};

/// Indented lines, each after a line break: the heading, then the function, file and line of each frame that
/// is outside the library. Empty if there is no stack. It is slow.
[[nodiscard]] std::string describe(const Site& site);

}  // namespace forebay::detail
