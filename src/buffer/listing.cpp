// What is live in the whole process, and the report of it at exit.
#include <forebay/buffer.hpp>
#include <forebay/size.hpp>

#include <algorithm>

#include "base/fail.hpp"
#include "base/options.hpp"
#include "buffer/adoption.hpp"
#include "pool/registry.hpp"

namespace forebay {
namespace detail {
namespace {

constexpr std::size_t labels_to_report = 50;
constexpr std::size_t addresses_to_report = 3;

std::string describe_leak(const LabelTotal& total, const std::vector<BlockInfo>& blocks) {
  std::string places;
  std::size_t listed = 0;
  for (const BlockInfo& each : blocks) {
    if (each.label != total.label) continue;
    if (listed++ == addresses_to_report) {
      places += ", ...";
      break;
    }
    places += text("{}{} on {}{}{}", listed == 1 ? "" : ", ", each.base, each.device.name(),
                   each.memory == MemoryKind::pinned ? " pinned" : "", each.locked ? " locked" : "");
  }
  return text("  {} ({})", describe(total), places);
}

void report_leaks() {
  const std::vector<BlockInfo> blocks = live_blocks();
  const std::vector<LabelTotal> totals = total_by_label(blocks);
  std::size_t bytes = 0;
  for (const LabelTotal& each : totals) bytes += each.bytes;
  if (blocks.empty()) {
    warn("no memory is live at exit");
    return;
  }
  warn(text("{} in {} block{} live at exit:", format_size(bytes), blocks.size(),
            blocks.size() == 1 ? " is" : "s are"));
  for (std::size_t index = 0; index < std::min(totals.size(), labels_to_report); ++index) {
    warn(describe_leak(totals[index], blocks));
  }
  if (totals.size() > labels_to_report) warn(text("  and {} more labels", totals.size() - labels_to_report));
}

// A library's destructors run after those of the program's statics, whose memory is therefore no leak. A
// forked child would list its parent's.
[[gnu::destructor]] void report_leaks_if_asked() noexcept {
  succeeds([] {
    if (process_options().leaks && fork_depth() == 0) report_leaks();
  });
}

}  // namespace
}  // namespace detail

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
