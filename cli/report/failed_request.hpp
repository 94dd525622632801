#pragma once

#include "report/summary.hpp"

namespace forebay::cli {

/// The trace's last failure and its cause. A program may survive the earlier ones, as one that probes for a
/// batch size does. `limit_bytes` overrides the file's.
[[nodiscard]] std::optional<FailedRequest> last_failed_request(const History& history,
                                                               std::optional<std::uint64_t> limit_bytes);

}  // namespace forebay::cli
