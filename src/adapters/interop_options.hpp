#pragma once

#include <forebay/export.h>

#include <string>

// The options that the libraries of interop/ read. This header is not installed.
namespace forebay::detail {

// Each throws `Error` while `FOREBAY_OPTIONS` is malformed.
[[nodiscard]] FOREBAY_API const std::string& hip_backend();
[[nodiscard]] FOREBAY_API bool pipes_forced();

}  // namespace forebay::detail
