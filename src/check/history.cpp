#include "check/history.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace forebay::detail {
namespace {

// Each new range is compared with all that are kept.
constexpr std::size_t most_touches = 1024;

std::string describe_touch(const Touch& touch, const BlockFacts& block) {
  return text("a {} on {} that {} bytes {} to {}", touch.work, touch.epoch.stream->name,
              touch.writes ? "writes" : "reads", touch.bytes.begin - block.data.begin,
              touch.bytes.end - 1 - block.data.begin);
}

Site site_of(const Touch& touch, std::string_view which) {
  return {text("the {}{} was queued", which, touch.work), touch.stack};
}

bool conflict(const Touch& first, const Touch& second) noexcept {
  return (first.writes || second.writes) && first.bytes.begin < second.bytes.end &&
         second.bytes.begin < first.bytes.end;
}

/// Whether all that would race with `earlier`, which it follows, races with `later` too.
bool supersedes(const Touch& later, const Touch& earlier) noexcept {
  return (later.writes || !earlier.writes) && later.bytes.begin <= earlier.bytes.begin &&
         earlier.bytes.end <= later.bytes.end;
}

Misuse race_with_last_owner(const std::string& use, const BlockFacts& block, const Epoch& allocation,
                            const Hazard& hazard) {
  return {Finding::Kind::race,
          block,
          text("{0} {1} is not ordered after its allocation on {2}. The pool may have given it the memory of "
               "{3}, where {4} may still run. Allocate on the stream that uses the block first, or make that "
               "stream wait for {2}",
               use, describe(block), allocation.stream->name, describe(hazard.block),
               describe_touch(hazard.touch, hazard.block)),
          {site_of(hazard.touch, "earlier block's "), {"the earlier block was freed", hazard.block.freed}}};
}

}  // namespace

void add_hazard(std::vector<Hazard>& hazards, const Hazard& hazard) {
  const Epoch& epoch = hazard.touch.epoch;
  std::erase_if(hazards, [](const Hazard& each) { return each.touch.epoch.awaited(); });
  if (epoch.awaited()) return;
  const auto same = std::find_if(hazards.begin(), hazards.end(),
                                 [&](const Hazard& each) { return each.touch.epoch.stream == epoch.stream; });
  if (same == hazards.end()) {
    hazards.push_back(hazard);
  } else if (same->touch.epoch.tick < epoch.tick) {
    *same = hazard;
  }
}

void History::inherit(std::vector<Hazard> hazards, Epoch allocation) {
  inherited_ = std::move(hazards);
  allocation_ = std::move(allocation);
}

void History::keep_for(const std::shared_ptr<const Clock>& clock) {
  if (std::find(keepers_.begin(), keepers_.end(), clock) != keepers_.end()) return;
  // A long-lived block may meet any number of streams. A clock that nobody else holds has stopped.
  std::erase_if(keepers_, [&](const auto& keeper) {
    if (keeper.use_count() == 1) keep_until(*keeper);
    return keeper.use_count() == 1;
  });
  keepers_.push_back(clock);
}

const Hazard* History::unordered_hazard(const Clock& clock) const {
  if (inherited_.empty() || clock.follows(allocation_)) return nullptr;
  const auto found = std::find_if(inherited_.begin(), inherited_.end(),
                                  [&](const Hazard& each) { return !clock.follows(each.touch.epoch); });
  return found != inherited_.end() ? &*found : nullptr;
}

std::optional<Misuse> History::add(const Touch& touch, const Clock& clock, const BlockFacts& block) {
  std::optional<Misuse> fault;
  const auto rival = std::find_if(touches_.begin(), touches_.end(), [&](const Touch& each) {
    return conflict(each, touch) && !clock.follows(each.epoch);
  });
  if (rival != touches_.end()) {
    fault = {Finding::Kind::race,
             block,
             text("{} of {} is not ordered after {}. Make the later stream wait for an event of the earlier",
                  describe_touch(touch, block), describe(block), describe_touch(*rival, block)),
             {site_of(touch, "later "), site_of(*rival, "earlier ")}};
  } else if (const Hazard* hazard = unordered_hazard(clock)) {
    fault = race_with_last_owner(describe_touch(touch, block) + " of", block, allocation_, *hazard);
    fault->sites.insert(fault->sites.begin(), site_of(touch, ""));
    inherited_.clear();
  }
  remember(touch, clock);
  return fault;
}

void History::remember(const Touch& touch, const Clock& clock) {
  std::erase_if(touches_, [&](const Touch& each) {
    return each.epoch.awaited() || (supersedes(touch, each) && clock.follows(each.epoch));
  });
  if (touches_.size() == most_touches) {
    // A stream's latest work is all that the free needs of it.
    const auto own = std::find_if(touches_.begin(), touches_.end(),
                                  [&](const Touch& each) { return each.epoch.stream == touch.epoch.stream; });
    touches_.erase(own != touches_.end() ? own : touches_.begin());
  }
  touches_.push_back(touch);
}

std::optional<Misuse> History::check_free(const BlockFacts& block) const {
  Clock before = kept_until_;
  for (const auto& each : keepers_) before.join(*each);
  for (const Touch& each : touches_) {
    if (before.follows(each.epoch)) continue;
    return Misuse{Finding::Kind::race,
                  block,
                  text("the free of {} is not ordered after {}. Call record_use with that stream before the "
                       "free, or free the block on it",
                       describe(block), describe_touch(each, block)),
                  {site_of(each, "")}};
  }
  const Hazard* const hazard = unordered_hazard(before);
  if (hazard == nullptr) return std::nullopt;
  return race_with_last_owner("the free of", block, allocation_, *hazard);
}

void History::bequeath(const Clock& clock, const BlockFacts& block, std::vector<Hazard>& hazards) const {
  for (const Touch& each : touches_) {
    if (clock.follows(each.epoch)) add_hazard(hazards, {each, block});
  }
  if (unordered_hazard(clock) != nullptr) return;
  for (const Hazard& each : inherited_) add_hazard(hazards, each);
}

}  // namespace forebay::detail
