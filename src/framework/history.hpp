#pragma once

#include <forebay/detail/framework.hpp>

#include <chrono>
#include <deque>

#include "base/fail.hpp"

namespace forebay::detail::framework {

/// The latest events, and the trackers that are called for each. The ledger's lock guards it.
class History {
 public:
  [[nodiscard]] bool is_observed() const noexcept { return observed_; }
  [[nodiscard]] bool keeps_frames() const noexcept { return options_.frames; }
  [[nodiscard]] std::vector<Event> events() const { return {events_.begin(), events_.end()}; }

  void configure(const HistoryOptions& options) {
    options_ = options;
    if (options.clear) events_.clear();
    while (events_.size() > options.capacity) events_.pop_front();
    observed_ = options.capacity != 0 || !trackers_.empty();
  }

  void add_tracker(std::function<void(const Event&)> tracker) {
    trackers_.push_back(std::move(tracker));
    observed_ = true;
  }

  /// Stamps the event with the time and the origin, which may be null.
  void add(Event event, const Origin* origin) noexcept {
    using namespace std::chrono;
    event.microseconds = duration_cast<microseconds>(system_clock::now().time_since_epoch()).count();
    if (origin != nullptr) event.origin = {options_.frames ? origin->frames : nullptr, origin->note};
    for (const auto& tracker : trackers_) succeeds([&] { tracker(event); });
    if (options_.capacity == 0 || (options_.skipped >> static_cast<unsigned>(event.action) & 1) != 0) return;
    if (events_.size() == options_.capacity) events_.pop_front();
    succeeds([&] { events_.push_back(std::move(event)); });
  }

 private:
  bool observed_{};
  HistoryOptions options_;
  std::deque<Event> events_;
  std::vector<std::function<void(const Event&)>> trackers_;
};

}  // namespace forebay::detail::framework
