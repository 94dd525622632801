#pragma once

#include <forebay/export.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace forebay {

/// Reads "4096", "64MiB", "2G" or "1.5 GB", in any letter case. K, M, G, T and KiB to TiB are powers of
/// 1,024; KB to TB are powers of 1,000. Throws `Error` for anything else. Thread-safe.
[[nodiscard]] FOREBAY_API std::size_t parse_size(std::string_view text);

/// Writes a size for people: "512 B", "2 MiB", "1.51 GiB". Thread-safe.
[[nodiscard]] FOREBAY_API std::string format_size(std::size_t bytes);

}  // namespace forebay
