#pragma once

#include <cstdint>

namespace forebay {

/// What is about to be done with a side of an array, or with a range of managed memory.
enum class Access : std::uint8_t {
  read,
  write,      ///< May read too, and leave some of it as it is. Other copies become stale.
  overwrite,  ///< Writes all of it, so the old values need not be fetched.
};

}  // namespace forebay
