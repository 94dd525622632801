#pragma once

#include <memory>
#include <vector>

#include "pool/pool_state.hpp"

// The pools of the process, for recovery across pools, for the release threshold, and for `fork`.
namespace forebay::detail {

void register_pool(std::shared_ptr<PoolState> pool);
void unregister_pool(const PoolState& pool) noexcept;
/// Includes dropped pools that are waiting to release their memory.
[[nodiscard]] std::vector<std::shared_ptr<PoolState>> all_pools();

/// It is never destroyed. The result holds no reference of its own.
[[nodiscard]] PoolState& default_pool(DeviceState& device, MemoryKind memory);

}  // namespace forebay::detail
