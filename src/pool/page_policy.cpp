#include "pool/page_policy.hpp"

#include <algorithm>

namespace forebay::detail {
namespace {

constexpr std::size_t min_slack = 16 * mib;
// With 32, loops take up to twice as many passes to settle, and hold no less. With 8, the recorded traces
// reserve 1.045 of their live bytes.
constexpr std::size_t slack_share_of_peak = 24;
// Under a limit the slack is wider: the pool may hold that much anyway, and early moves leave gaps that raise
// the smallest workable limit.
constexpr std::size_t slack_share_under_a_limit = 8;
// The peak must rise by this fraction to count, since a loop that leaks a little is still a loop.
constexpr std::size_t rise_share_of_peak = 50;
// The slack grows by this many bytes for each refilled byte. With less, loops take longer to stop moving
// pages. With more, they hold more memory.
constexpr std::size_t widening = 2;

// Handles are at most 32 MiB on a card of 80 GiB. A pool with a limit is meant to run near it, so its handles
// are smaller.
constexpr std::size_t handles_in_a_device = 2560;
// With 1024, large traces need a limit of 1.014 of their live bytes, against 1.007. The rest is in partly
// live handles, which neither an exact best fit nor cutting from the far end of a gap reduces.
constexpr std::size_t handles_in_a_limit = 4096;
constexpr std::size_t handles_in_a_threshold = 8;
constexpr std::size_t largest_handle = 64 * mib;
// A small pool keeps small handles, whatever its device.
constexpr std::size_t handles_in_a_pool = 32;
constexpr std::size_t handles_in_a_fragmented_pool = 256;
constexpr std::size_t fragmented_share_of_peak = 12;
// Growth is exact until a pool has this many handles more than it would at the largest size.
constexpr std::size_t spare_handles = 256;
// A block of this many growth steps gets handles of its own, which no neighbour can pin.
constexpr std::size_t steps_in_a_lone_block = 8;

}  // namespace

void MovePolicy::note_miss(std::size_t request, std::size_t peak) noexcept {
  // A loop repeats its sizes, so this recognises a temporary that keeps growing, even below an earlier peak.
  is_largest_miss_ = request > largest_miss_;
  largest_miss_ = std::max(largest_miss_, request);
  peak_ = std::max(peak_, peak);
  if (peak_ <= earlier_peak_ + earlier_peak_ / rise_share_of_peak) return;
  earlier_peak_ = peak_;
  refilled_ = largest_miss_ = 0;
}

void MovePolicy::note_growth(std::size_t bytes, std::size_t moved, bool refill) noexcept {
  const std::size_t returned = refill ? std::min(bytes, vacated_) : 0;
  refilled_ += returned;
  vacated_ += moved - returned;
}

bool MovePolicy::moves(std::size_t reserved, std::size_t limit) const noexcept {
  // A loop whose slabs and large blocks take turns needs twice its peak to settle.
  const std::size_t widest = moves_are_cheap_ ? peak_ / 8 : peak_ + peak_ / 4;
  const std::size_t widened = is_largest_miss_ ? 0 : std::min(widening * refilled_, widest);
  // In ordinary host memory, live bytes may be untouched, so the peak says nothing of what the process can
  // afford.
  const std::size_t usual = moves_are_cheap_ ? 0 : peak_ / slack_share_of_peak;
  const std::size_t slack = limit == SIZE_MAX ? usual : peak_ / slack_share_under_a_limit;
  return reserved > peak_ + std::max(slack, min_slack) + widened;
}

bool MovePolicy::is_fragmented(std::size_t reserved) const noexcept {
  return is_largest_miss_ && reserved > peak_ + std::max(peak_ / fragmented_share_of_peak, min_slack);
}

HandleSizes::HandleSizes(const Settings& settings, std::size_t limit, std::size_t reserved,
                         std::size_t handles, bool fragmented) noexcept {
  const std::size_t most = std::min({settings.capacity / handles_in_a_device, limit / handles_in_a_limit,
                                     settings.release_threshold.value_or(SIZE_MAX) / handles_in_a_threshold,
                                     settings.traits.cpu_written ? page_bytes : largest_handle});
  const auto in_pages = [&](std::size_t bytes) {
    return std::max(align_down(std::min(bytes, most), page_bytes), page_bytes);
  };
  largest_ = in_pages(reserved / (fragmented ? handles_in_a_fragmented_pool : handles_in_a_pool));
  step_ = handles < spare_handles + reserved / in_pages(most) ? page_bytes : largest_;
}

std::size_t HandleSizes::round(std::size_t bytes) const noexcept {
  return bytes < steps_in_a_lone_block * step_ ? (bytes + step_ - 1) / step_ * step_ : bytes;
}

std::vector<PageHandle> HandleSizes::cut(Span fresh, Span block) const {
  Address begin = std::clamp(align_up(block.begin, page_bytes), fresh.begin, fresh.end);
  Address end = std::clamp(align_down(block.end, page_bytes), begin, fresh.end);
  if (end - begin < steps_in_a_lone_block * step_) begin = end = fresh.end;
  std::vector<PageHandle> handles;
  for (const Span part : {Span{fresh.begin, begin}, Span{begin, end}, Span{end, fresh.end}}) {
    std::size_t pages = part.bytes() / page_bytes;
    for (std::size_t count = (part.bytes() + largest_ - 1) / largest_; count != 0; --count) {
      handles.push_back({pages / count * page_bytes});
      pages -= pages / count;
    }
  }
  return handles;
}

}  // namespace forebay::detail
