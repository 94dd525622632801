#pragma once

#include <cstdint>

namespace forebay::detail {

/// Makes the recording report the process's peak resident size at exit, as a fact of this `host` pool.
void track_resident_memory(std::uint64_t pool) noexcept;

/// Reports it now. It does nothing unless this process has called `track_resident_memory`.
void record_resident_memory() noexcept;

}  // namespace forebay::detail
