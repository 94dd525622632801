#include "report/history.hpp"

#include <forebay/size.hpp>

#include <algorithm>
#include <bit>

#include "output/format.hpp"

namespace forebay::cli {
namespace {

Grouping grouping_of(const Trace& trace) {
  // A reader may label the blocks that it reconstructed, which alone does not make the trace a labelled one.
  const std::size_t first = trace.recorded_allocations() == 0 ? 0 : trace.held_blocks;
  const auto labelled = [](const Trace::Allocation& block) { return block.label != 0; };
  if (std::any_of(trace.allocations.begin() + first, trace.allocations.end(), labelled))
    return Grouping::label;
  const auto chosen = [](const Trace::Source& source) { return source.chosen; };
  const bool several = std::count_if(trace.sources.begin(), trace.sources.end(), chosen) > 1;
  return several ? Grouping::allocator : Grouping::size;
}

}  // namespace

std::size_t size_class_of(std::uint64_t bytes) {
  return std::min<std::size_t>((std::bit_width(bytes >> 10) + 1) / 2, size_classes - 1);
}

std::string size_class_name(std::size_t size_class) {
  const std::uint64_t bound = std::uint64_t{1024} << (2 * size_class);
  if (size_class == 0) return "under " + format_size(bound);
  if (size_class == size_classes - 1) return format_size(bound / 4) + " or more";
  std::string low = format_size(bound / 4);
  const std::string high = format_size(bound);
  if (low.ends_with(high.substr(high.find(' ')))) low.erase(low.find(' '));
  return text_of("{} to {}", low, high);
}

History::History(const Trace& trace)
    : trace_{trace}, grouping_{grouping_of(trace)}, lives_(trace.allocations.size()) {
  follow_events();
  has_addresses_ = std::any_of(trace.allocations.begin(), trace.allocations.end(),
                               [](const Trace::Allocation& block) { return block.address != 0; });
  for (std::size_t block = 0; block < lives_.size(); ++block) lives_[block].group = group_of(block);
}

void History::follow_events() {
  using Kind = Trace::Event::Kind;
  std::uint64_t live = 0;
  std::uint64_t most = 0;
  Position position = 0;
  bool begun = false;
  for (const Trace::Event& event : trace_.events) {
    ++position;
    if (event.kind == Kind::hold || event.kind == Kind::allocate) {
      lives_[event.index].born = position;
      live += trace_.allocations[event.index].bytes;
      if (live > most) peak_ = position;
      most = std::max(most, live);
    } else if (event.kind == Kind::free) {
      lives_[event.index].freed = position;
      live -= trace_.allocations[event.index].bytes;
    } else if (event.kind == Kind::step) {
      steps_.push_back(position);
    }
    has_changes_ = has_changes_ || event.kind == Kind::allocate || event.kind == Kind::free;
    begun = begun || has_changes_ || event.kind == Kind::fail;
    if (!begun) start_ = position;
  }
  peak_ = std::max(peak_, start_);
}

std::uint64_t History::time_at(Position position) const {
  return position == 0 ? 0 : trace_.events[position - 1].time;
}

std::size_t History::groups() const {
  return held_group() + 2 + std::max(size_classes, trace_.sources.size());
}

std::uint32_t History::group_of(std::size_t allocation) const {
  const Trace::Allocation& block = trace_.allocations[allocation];
  if (block.label != 0) return block.label;
  if (has_changes_ && allocation < trace_.held_blocks)
    return held_group() + (has_addresses_ && block.address == 0 ? 1 : 0);
  if (grouping_ == Grouping::label) return 0;
  const std::size_t kind = grouping_ == Grouping::size ? size_class_of(block.bytes) : block.source;
  return static_cast<std::uint32_t>(held_group() + 2 + kind);
}

std::string History::name_of(std::uint32_t group) const {
  if (group == 0) return "blocks with no label";
  if (is_label(group)) return trace_.labels[group];
  if (group == held_group()) return "blocks from before the recording";
  if (is_aggregate(group)) return "memory from before the recording";
  const std::size_t kind = group - held_group() - 2;
  return "blocks of " + (grouping_ == Grouping::size ? size_class_name(kind) : trace_.sources[kind].name);
}

}  // namespace forebay::cli
