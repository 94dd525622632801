#pragma once

#include <cstdint>
#include <string_view>

namespace forebay::detail {

/// Names a label for the life of the process. 0 is the empty label.
using LabelId = std::uint32_t;

[[nodiscard]] LabelId intern_label(std::string_view label);
/// The text is followed by a zero byte.
[[nodiscard]] std::string_view label_text(LabelId id) noexcept;

}  // namespace forebay::detail
