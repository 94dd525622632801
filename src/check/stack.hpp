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

/// A place in the program that a report shows.
struct Site {
  std::string heading;  ///< Completes "... at:".
  const Stack* stack{};
};

/// Indented lines, each after a line break: the heading, then the function, file and line of each frame that
/// is outside the library. Empty if there is no stack. It is slow.
[[nodiscard]] std::string describe(const Site& site);

}  // namespace forebay::detail
