#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "pool/backlog.hpp"
#include "pool/storage.hpp"
#include "pool/thread_cache.hpp"

namespace forebay::detail {

/// What a pool's counters say about its live blocks.
struct LiveTotals {
  std::size_t bytes{};
  std::size_t blocks{};
  std::size_t locked_bytes{};
  std::size_t locked_blocks{};
  std::size_t shared_blocks{};
};

/// Walks all the metadata of a pool that is standing still. Throws `Error` naming the first broken invariant.
void validate_pool(const Storage& storage, const Backlog& backlog,
                   const std::vector<std::unique_ptr<ThreadCache>>& caches, const std::vector<Freed>& delayed,
                   const LiveTotals& counted, std::size_t limit);

}  // namespace forebay::detail
