#pragma once

namespace forebay::detail {

/// From now on, a segmentation fault in a pool's memory first says which block was touched, and then goes
/// where it would have gone. Thread-safe.
void explain_bad_accesses();
/// For the layer that has the handler, as the library is loaded. Until then nothing is explained.
void set_bad_access_installer(void (*install)()) noexcept;

}  // namespace forebay::detail
