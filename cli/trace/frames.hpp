#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace forebay::cli {

/// A frame of a call stack, as PyTorch records it.
struct Frame {
  /// How well a frame tells a user what an allocation is for, from worst to best.
  enum class Worth : std::uint8_t {
    none,       ///< C or C++.
    framework,  ///< Python's own library, or PyTorch's.
    backward,   ///< A node of the backward pass, whose threads have no Python frames.
    package,    ///< Another installed package.
    own,        ///< The user's code.
  };

  std::string_view file;
  std::string_view line;
  std::string_view function;

  [[nodiscard]] Worth worth() const;
  /// "model.py:102 (forward)", or "backward: MeanBackward0".
  [[nodiscard]] std::string label() const;
};

}  // namespace forebay::cli
