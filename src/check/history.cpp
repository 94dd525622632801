#include "check/history.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace forebay::detail {
namespace {

// Each new range is compared with all that are kept.
constexpr std::size_t max_accesses = 1024;

std::string describe_access(const RangeAccess& access, const BlockFacts& block) {
  return text("a {} on {} that {} bytes {} to {}", access.work, access.epoch.stream->name,
              access.writes ? "writes" : "reads", access.bytes.begin - block.data.begin,
              access.bytes.end - 1 - block.data.begin);
}

Site site_of(const RangeAccess& access, std::string_view which) {
  return {text("the {}{} was queued", which, access.work), access.stack};
}

bool conflict(const RangeAccess& first, const RangeAccess& second) noexcept {
  return (first.writes || second.writes) && first.bytes.begin < second.bytes.end &&
         second.bytes.begin < first.bytes.end;
}

/// Whether `later`, which is ordered after `earlier`, races with everything that `earlier` would.
bool supersedes(const RangeAccess& later, const RangeAccess& earlier) noexcept {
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
               describe_access(hazard.access, hazard.block)),
          {site_of(hazard.access, "earlier block's "), {"the earlier block was freed", hazard.block.freed}}};
}

}  // namespace

void add_hazard(std::vector<Hazard>& hazards, const Hazard& hazard) {
  const Epoch& epoch = hazard.access.epoch;
  std::erase_if(hazards, [](const Hazard& each) { return each.access.epoch.awaited(); });
  if (epoch.awaited()) return;
  const auto same = std::find_if(hazards.begin(), hazards.end(), [&](const Hazard& each) {
    return each.access.epoch.stream == epoch.stream;
  });
  if (same == hazards.end()) {
    hazards.push_back(hazard);
  } else if (same->access.epoch.tick < epoch.tick) {
    *same = hazard;
  }
}

void History::inherit(std::vector<Hazard> hazards, Epoch allocation) {
  inherited_ = std::move(hazards);
  allocation_ = std::move(allocation);
}

void History::keep_for(const std::shared_ptr<const Clock>& clock) {
  if (std::find(keepers_.begin(), keepers_.end(), clock) != keepers_.end()) return;
  // A long-lived block may be used by any number of streams, so clocks that only this history holds, which
  // can no longer advance, are folded together.
  std::erase_if(keepers_, [&](const auto& keeper) {
    if (keeper.use_count() == 1) keep_until(*keeper);
    return keeper.use_count() == 1;
  });
  keepers_.push_back(clock);
}

const Hazard* History::unordered_hazard(const Clock& clock) const {
  if (inherited_.empty() || clock.follows(allocation_)) return nullptr;
  const auto found = std::find_if(inherited_.begin(), inherited_.end(),
                                  [&](const Hazard& each) { return !clock.follows(each.access.epoch); });
  return found != inherited_.end() ? &*found : nullptr;
}

std::optional<Misuse> History::add(const RangeAccess& access, const Clock& clock, const BlockFacts& block) {
  std::optional<Misuse> fault;
  const auto rival = std::find_if(accesses_.begin(), accesses_.end(), [&](const RangeAccess& each) {
    return conflict(each, access) && !clock.follows(each.epoch);
  });
  if (rival != accesses_.end()) {
    fault = {Finding::Kind::race,
             block,
             text("{} of {} is not ordered after {}. Make the later stream wait for an event of the earlier",
                  describe_access(access, block), describe(block), describe_access(*rival, block)),
             {site_of(access, "later "), site_of(*rival, "earlier ")}};
  } else if (const Hazard* hazard = unordered_hazard(clock)) {
    fault = race_with_last_owner(describe_access(access, block) + " of", block, allocation_, *hazard);
    fault->sites.insert(fault->sites.begin(), site_of(access, ""));
    inherited_.clear();
  }
  remember(access, clock);
  return fault;
}

void History::remember(const RangeAccess& access, const Clock& clock) {
  std::erase_if(accesses_, [&](const RangeAccess& each) {
    return each.epoch.awaited() || (supersedes(access, each) && clock.follows(each.epoch));
  });
  if (accesses_.size() == max_accesses) {
    // A stream's latest work is all that the free needs of it.
    const auto own = std::find_if(accesses_.begin(), accesses_.end(), [&](const RangeAccess& each) {
      return each.epoch.stream == access.epoch.stream;
    });
    accesses_.erase(own != accesses_.end() ? own : accesses_.begin());
  }
  accesses_.push_back(access);
}

std::optional<Misuse> History::check_free(const BlockFacts& block) const {
  Clock before = kept_until_;
  for (const auto& each : keepers_) before.join(*each);
  for (const RangeAccess& each : accesses_) {
    if (before.follows(each.epoch)) continue;
    return Misuse{Finding::Kind::race,
                  block,
                  text("the free of {} is not ordered after {}. Call record_use with that stream before the "
                       "free, or free the block on it",
                       describe(block), describe_access(each, block)),
                  {site_of(each, "")}};
  }
  const Hazard* const hazard = unordered_hazard(before);
  if (hazard == nullptr) return std::nullopt;
  return race_with_last_owner("the free of", block, allocation_, *hazard);
}

void History::export_hazards(const Clock& clock, const BlockFacts& block,
                             std::vector<Hazard>& hazards) const {
  for (const RangeAccess& each : accesses_) {
    if (clock.follows(each.epoch)) add_hazard(hazards, {each, block});
  }
  if (unordered_hazard(clock) != nullptr) return;
  for (const Hazard& each : inherited_) add_hazard(hazards, each);
}

}  // namespace forebay::detail
