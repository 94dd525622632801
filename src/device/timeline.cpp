#include "device/timeline.hpp"

#include <algorithm>
#include <new>

#include "base/assert.hpp"
#include "base/fail.hpp"
#include "base/fork.hpp"
#include "device/barriers.hpp"
#include "device/embedder.hpp"
#include "device/waits.hpp"

namespace forebay::detail {
namespace {

// A stream that nobody polls still sheds its finished events, and a stalled one stops gathering them.
constexpr std::size_t events_before_query = 16;
constexpr std::size_t max_events = 256;

std::uint32_t next_index() noexcept {
  static std::atomic<std::uint32_t> last;
  return ++last;
}

void raise_to(std::atomic<Sequence>& value, Sequence floor) noexcept {
  Sequence seen = value.load();
  while (seen < floor && !value.compare_exchange_weak(seen, floor)) {
  }
}

}  // namespace

// The first step covers a free that sees the work running before the call returns. The second covers an
// event that was recorded in between, ahead of the work.
Timeline::Submission::Submission(Timeline* timeline) noexcept : timeline_{timeline} {
  if (timeline_ == nullptr) return;
  ++timeline_->submissions_;
  ++timeline_->open_;
}

Timeline::Submission::~Submission() {
  if (timeline_ == nullptr) return;
  FOREBAY_ASSERT(timeline_->submissions_.load() != 0 || fork_depth() != 0);
  ++timeline_->open_;
  --timeline_->submissions_;
}

Timeline::Timeline(Backend& backend) : index_{next_index()}, backend_{backend} {}

// A dead device uses no memory any more. Its error is for those who use it, not for every pool that has a
// free pending on one of its streams.
template <class Action>
void Timeline::unless_failed(const Action& action) {
  try {
    if (!backend_.has_failed()) {
      action();
      return;
    }
  } catch (const Error&) {
    if (!backend_.has_failed()) throw;
  }
  complete(close_for_synchronize());
}

bool Timeline::poll(Sequence sequence, CallCounter& calls) {
  if (sequence <= completed()) return true;
  const std::lock_guard guard{mutex_};
  if (!waitable()) return false;
  unless_failed([&] {
    cover(sequence, calls);
    query(calls);
  });
  return sequence <= completed();
}

Timeline::Recorded Timeline::event_after(Sequence sequence, CallCounter& calls) {
  const std::lock_guard guard{mutex_};
  if (sequence <= completed() || !waitable()) return {};
  unless_failed([&] { cover(sequence, calls); });
  if (sequence <= completed()) return {};
  const auto first = std::find_if(events_.begin(), events_.end(),
                                  [&](const Recorded& each) { return each.sequence >= sequence; });
  return first == events_.end() ? Recorded{} : *first;
}

void Timeline::wait(Sequence sequence, CallCounter& calls) {
  const Recorded recorded = event_after(sequence, calls);
  if (!recorded.event) {
    Barriers* const barriers = barriers_.load();
    if (barriers == nullptr || sequence <= completed()) return;
    const Sequence covered = close_for_synchronize();
    unless_failed([&] {
      if (barriers->block(calls)) complete(covered);
    });
    return;
  }
  ++calls;
  const Activity blocked{Mark{this, recorded.sequence}};
  unless_failed([&] { await_event(*recorded.event); });
  complete(recorded.sequence);
}

void Timeline::complete(Sequence sequence) noexcept {
  FOREBAY_ASSERT(sequence <= open());
  raise_to(completed_, sequence);
  raise_to(closed_, sequence);
}

void Timeline::follow(NativeStream stream, bool shared_default) {
  const std::lock_guard guard{mutex_};
  following_ = true;
  shared_default_ = shared_default;
  stream_ = stream;
  waitable_ = true;
}

void Timeline::follow_device(Barriers& barriers, bool on_default_stream) noexcept {
  const std::lock_guard guard{mutex_};
  following_ = true;
  barriers_ = &barriers;
  affine_to_default_ = on_default_stream;
  waitable_ = true;
}

void Timeline::expose() noexcept {
  if (exposed_.load(std::memory_order_acquire)) return;
  // As a submission, so that a thread which sees the flag also sees a number that no event has closed.
  const Submission submission{this};
  exposed_ = true;
}

void Timeline::stop_following(bool captured) {
  const std::lock_guard guard{mutex_};
  const bool was_exposed = exposed_.exchange(false);
  try {
    CallCounter calls;
    cover(open(), calls);
  } catch (...) {
    if (was_exposed) expose();
    throw;
  }
  following_ = false;
  waitable_ = !captured;
}

Timeline::Recorded Timeline::record() {
  const std::lock_guard guard{mutex_};
  CallCounter calls;
  return record_locked(calls);
}

Sequence Timeline::close_for_synchronize() noexcept {
  const Sequence sequence = open_.load();
  return exposed_.load() || submissions_.load() != 0 ? open_++ : sequence;
}

void Timeline::record_on(NativeStream stream, CallCounter& calls) {
  const std::lock_guard guard{mutex_};
  ++calls;
  const Recorded recorded{backend_.record(stream), open() + 1};
  remember(recorded, calls);
  open_ = recorded.sequence;
}

void Timeline::hold_for_graph() noexcept {
  waitable_ = false;
  ++open_;
}

void Timeline::renew() noexcept {
  const std::lock_guard guard{mutex_};
  ++generation_;
  events_.clear();
  barriers_ = nullptr;
  affine_to_default_ = false;
  following_ = false;
  exposed_ = false;
  waitable_ = true;
}

void Timeline::forget_parent() noexcept {
  // Another thread may have been changing these, and their events belong to the parent.
  new (&mutex_) std::mutex;
  new (&events_) std::vector<Recorded>;
  submissions_ = 0;
  if (!backend_.survives_fork()) {
    // Nothing more will run here, so the child's frees are complete at once and never reach the driver.
    following_ = false;
    exposed_ = false;
  }
  complete(close_for_synchronize());
}

Timeline::Recorded Timeline::record_locked(CallCounter& calls) {
  const Sequence sequence = close_for_synchronize();
  ++calls;
  Recorded recorded{backend_.record(stream_), sequence};
  if (sequence > closed()) remember(recorded, calls);
  return recorded;
}

void Timeline::cover(Sequence sequence, CallCounter& calls) {
  if (sequence <= closed() || !following_) return;
  if (Barriers* const barriers = barriers_.load()) {
    const Sequence covered = close_for_synchronize();
    if (auto event = barriers->record(calls)) remember({std::move(event), covered}, calls);
    return;
  }
  if (shared_default_) {
    ++calls;
    if (backend_.capture_status(stream_).state != CaptureStatus::State::none) return;
  }
  record_locked(calls);
}

void Timeline::remember(const Recorded& recorded, CallCounter& calls) {
  // A driver that has really failed says so again to whoever needs the answer.
  if (events_.size() >= events_before_query) succeeds([&] { query(calls); });
  FOREBAY_ASSERT(events_.empty() || events_.back().sequence <= recorded.sequence);
  if (events_.size() >= max_events) events_.pop_back();
  events_.push_back(recorded);
  raise_to(closed_, recorded.sequence);
}

void Timeline::query(CallCounter& calls) {
  auto unfinished = events_.begin();
  for (; unfinished != events_.end(); ++unfinished) {
    if (unfinished->sequence <= completed()) continue;
    ++calls;
    if (!unfinished->event->done()) break;
    complete(unfinished->sequence);
  }
  events_.erase(events_.begin(), unfinished);
}

}  // namespace forebay::detail
