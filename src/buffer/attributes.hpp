#pragma once

#include "buffer/record.hpp"

namespace forebay::detail {

/// After the last handle.
void destroy_attributes(BufferRecord& record) noexcept;

}  // namespace forebay::detail
