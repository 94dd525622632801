// What is live in the whole process.
#include <forebay/buffer.hpp>

#include <algorithm>

#include "buffer/adoption.hpp"
#include "buffer/record.hpp"
#include "managed/registry.hpp"
#include "pool/registry.hpp"

namespace forebay {

std::vector<BlockInfo> live_blocks(const MemoryFilter& filter) {
  std::vector<BlockInfo> blocks = detail::foreign_blocks();
  const std::vector<BlockInfo> managed = detail::paging::registered_blocks();
  blocks.insert(blocks.end(), managed.begin(), managed.end());
  std::erase_if(blocks, [&](const BlockInfo& each) {
    return !detail::matches(filter, each.device.state(), each.memory);
  });
  for (const auto& pool : detail::all_pools()) {
    if (!matches(filter, pool->device(), pool->settings().memory) || pool->closed()) continue;
    const std::vector<BlockInfo> more = pool->blocks();
    blocks.insert(blocks.end(), more.begin(), more.end());
  }
  std::sort(blocks.begin(), blocks.end(),
            [](const BlockInfo& a, const BlockInfo& b) { return std::less{}(a.base, b.base); });
  return blocks;
}

std::vector<LabelTotal> live_labels(const MemoryFilter& filter) {
  return detail::total_by_label(live_blocks(filter));
}

}  // namespace forebay
