// What is live in the whole process.
#include <forebay/buffer.hpp>

#include <algorithm>

#include "buffer/adoption.hpp"
#include "pool/registry.hpp"

namespace forebay {

std::vector<Buffer> Buffer::all(const MemoryFilter& filter) {
  std::vector<Buffer> buffers = detail::share_all_records();
  std::erase_if(buffers, [&](const Buffer& each) {
    return !detail::matches(filter, each.device().state(), each.memory());
  });
  std::sort(buffers.begin(), buffers.end(),
            [](const Buffer& a, const Buffer& b) { return std::less{}(a.data(), b.data()); });
  return buffers;
}

std::vector<BlockInfo> live_blocks(const MemoryFilter& filter) {
  std::vector<BlockInfo> blocks = detail::foreign_blocks();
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
