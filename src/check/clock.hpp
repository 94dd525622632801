#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "base/fork.hpp"
#include "device/work_observer.hpp"

// Vector clocks over streams. The host has no clock: whatever it has waited for comes before all that is
// queued later, on any stream, so that is kept with each stream and dropped from every clock.
namespace forebay::detail {

/// Counts a stream's operations.
using Tick = std::uint64_t;

/// It outlives its stream for as long as anything refers to that stream's work.
struct StreamProgress {
  std::string name;
  Tick awaited{};  ///< The host has waited for this much.
};

/// One operation of one stream.
struct Epoch {
  std::shared_ptr<StreamProgress> stream;
  Tick tick{};
  /// What a parent had queued never runs in its forked child.
  std::uint32_t depth = fork_depth();

  [[nodiscard]] bool awaited() const noexcept { return tick <= stream->awaited || depth != fork_depth(); }
};

/// The latest operation of each stream that comes before some point.
class Clock {
 public:
  [[nodiscard]] bool follows(const Epoch& epoch) const {
    if (epoch.awaited()) return true;
    const auto found = latest_.find(epoch.stream);
    return found != latest_.end() && epoch.tick <= found->second;
  }

  void add(const Epoch& epoch) {
    Tick& latest = latest_[epoch.stream];
    latest = std::max(latest, epoch.tick);
  }

  void join(const Clock& other) {
    for (const auto& [stream, tick] : other.latest_) add({stream, tick});
    std::erase_if(latest_, [](const auto& each) { return each.second <= each.first->awaited; });
  }

  void mark_awaited() const noexcept {
    for (const auto& [stream, tick] : latest_) stream->awaited = std::max(stream->awaited, tick);
  }

 private:
  std::map<std::shared_ptr<StreamProgress>, Tick> latest_;
};

struct WorkPoint {
  Clock clock;
};

}  // namespace forebay::detail
