#include "managed/wait_graph.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <span>

namespace forebay::detail::paging {
namespace {

using StreamWaits = std::vector<KnownWaits::StreamWait>;

/// How far each timeline must get.
class Horizon {
 public:
  [[nodiscard]] bool includes(Mark mark) const {
    const auto found = furthest_.find(mark.timeline);
    return found != furthest_.end() && mark.sequence <= found->second;
  }

  /// False if that adds nothing.
  bool add(Mark mark) {
    if (mark.timeline == nullptr || includes(mark)) return false;
    furthest_[mark.timeline] = mark.sequence;
    return true;
  }

  void add_what_it_waits_for(const StreamWaits& waits) {
    for (bool grew = true; grew;) {
      grew = false;
      // Newest first, since a stream can wait only for what came before.
      for (std::size_t index = waits.size(); index-- > 0;) {
        if (includes(waits[index].first_mark_behind) && add(waits[index].awaited)) grew = true;
      }
    }
  }

 private:
  std::map<const Timeline*, Sequence> furthest_;
};

/// What must happen for one waiter to go on.
class Demand {
 public:
  Demand(const Waiter& waiter, std::span<const Claim* const> claims, const StreamWaits& stream_waits)
      : claims_{claims}, needs_ends_{waiter.need != Waiter::Need::every_close}, mark_{waiter.mark} {
    horizon_.add(mark_);
    for (const Mark each : waiter.functions) horizon_.add(each);
    for (const Claim* each : claims) horizon_.add(needs_ends_ ? each->last_work : Mark{});
    horizon_.add_what_it_waits_for(stream_waits);
  }

  [[nodiscard]] std::optional<Dependency::Reason> held_up_by(const Waiter& other) const {
    const RunningCallback& callback = other.callback;
    for (const Claim* each : claims_) {
      if (each->open && each->opener == other.thread) return Dependency::Reason::open_scope;
      // The claim's end has not run, so it is behind whatever its stream is running.
      if (needs_ends_ && callback.stream != nullptr && callback.stream == each->stream) {
        return Dependency::Reason::same_stream;
      }
    }
    if (!horizon_.includes(callback.first_mark_behind)) return std::nullopt;
    return callback.first_mark_behind.timeline == mark_.timeline ? Dependency::Reason::same_stream
                                                                 : Dependency::Reason::other_stream;
  }

 private:
  std::span<const Claim* const> claims_;
  bool needs_ends_;
  Mark mark_;
  Horizon horizon_;
};

}  // namespace

WaitGraph::WaitGraph(const std::vector<Waiter>& waiters, const StreamWaits& stream_waits)
    : alternatives_(waiters.size()), stuck_(waiters.size(), true) {
  for (std::size_t index = 0; index < waiters.size(); ++index) {
    const Waiter& waiter = waiters[index];
    const auto add_way = [&](const Waiter& wanting, std::span<const Claim* const> claims) {
      const Demand demand{wanting, claims, stream_waits};
      Alternative& alternative = alternatives_[index].emplace_back();
      for (std::size_t other = 0; other < waiters.size(); ++other) {
        if (const auto reason = demand.held_up_by(waiters[other])) alternative.push_back({other, *reason});
      }
    };
    if (waiter.need == Waiter::Need::turn) {
      add_way({.mark = waiter.mark}, {});
      add_way({.functions = waiter.functions}, waiter.claims);
      continue;
    }
    if (waiter.need != Waiter::Need::any_end || waiter.claims.empty()) {
      add_way(waiter, waiter.claims);
      continue;
    }
    for (const Claim* const& each : waiter.claims) add_way(waiter, {&each, 1});
  }

  const auto is_clear = [&](const Alternative& alternative) { return obstacle_in(alternative) == nullptr; };
  for (bool freed = true; freed;) {
    freed = false;
    for (std::size_t index = 0; index < waiters.size(); ++index) {
      if (!stuck_[index] || std::none_of(alternatives_[index].begin(), alternatives_[index].end(), is_clear))
        continue;
      stuck_[index] = false;
      freed = true;
    }
  }
}

const Dependency* WaitGraph::obstacle_in(const Alternative& alternative) const {
  const auto found = std::find_if(alternative.begin(), alternative.end(),
                                  [&](const Dependency& each) { return is_stuck(each.on); });
  return found != alternative.end() ? &*found : nullptr;
}

Dependency WaitGraph::dependency_of(std::size_t waiter) const {
  return *obstacle_in(alternatives_[waiter].front());
}

std::vector<std::size_t> WaitGraph::cycle_from(std::size_t waiter) const {
  std::vector<std::size_t> path;
  for (;; waiter = dependency_of(waiter).on) {
    const auto seen = std::find(path.begin(), path.end(), waiter);
    if (seen != path.end()) return {seen, path.end()};
    path.push_back(waiter);
  }
}

}  // namespace forebay::detail::paging
