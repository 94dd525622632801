#pragma once

#include <forebay/export.h>

#include <string_view>

namespace forebay {

/// The version of the library that is loaded, as "major.minor.patch". Thread-safe.
[[nodiscard]] FOREBAY_API std::string_view version() noexcept;

}  // namespace forebay
