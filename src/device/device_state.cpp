#include "device/device_state.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/locked.hpp"
#include "base/thread_state.hpp"
#include "device/stream_state.hpp"

namespace forebay::detail {
namespace {

// More than one, so that timelines come back faster than a stalled stream can get in their way.
constexpr int released_timelines_to_try = 2;
constexpr std::size_t borrowed_streams_between_sweeps = 256;

bool finished(Timeline& timeline) noexcept {
  CallCounter calls;
  bool done = false;
  succeeds([&] { done = timeline.poll(timeline.open(), calls); });
  return done;
}

}  // namespace

DeviceState::DeviceState(std::string name, Backend& backend)
    : name_{std::move(name)}, backend_{backend}, description_{backend.description()} {
  join_forks(ForkStage::streams);
}

bool DeviceState::lost_in_fork() const noexcept {
  return fork_depth_ != fork_depth() && !backend_.survives_fork();
}

void DeviceState::require_present(std::string_view action) const {
  if (!lost_in_fork()) return;
  fail(ErrorCode::invalid_state,
       "cannot {} on {} in a forked child, since the device belongs to the parent; use host, or start the "
       "child with exec or spawn",
       action, name_);
}

void DeviceState::require_driver(std::string_view action) const {
  require_present(action);
  if (!in_stream_callback()) return;
  fail(ErrorCode::invalid_state,
       "cannot {} on {} inside a stream callback, where no driver may be called; do it before or after",
       action, name_);
}

void DeviceState::require_barriers(std::string_view action) const {
  if (backend_.stream_abilities().barriers) return;
  fail(ErrorCode::unsupported,
       "cannot {} on {}, whose driver has no barrier over a whole device; order frees by stream instead",
       action, name_);
}

StreamState& DeviceState::default_stream() {
  StreamState* known = default_stream_.load(std::memory_order_acquire);
  if (known != nullptr) return *known;
  require_driver("open the default stream");
  auto* fresh = new StreamState{*this, backend_.default_stream(), StreamState::Origin::device_default};
  if (default_stream_.compare_exchange_strong(known, fresh)) return *fresh;
  release(fresh);
  return *known;
}

void DeviceState::add_stream(StreamState& stream) {
  const Locked guard{lock_};
  streams_.insert(&stream);
}

void DeviceState::remove_stream(StreamState& stream) noexcept {
  const Locked guard{lock_};
  streams_.erase(&stream);
}

template <class Predicate>
std::vector<Stream> DeviceState::streams_that(const Predicate& chosen) {
  std::vector<Stream> alive;
  const Locked guard{lock_};
  alive.reserve(streams_.size());
  for (StreamState* each : streams_) {
    if (!each->affine() && chosen(*each) && each->references.try_retain())
      alive.emplace_back(Counted<forebay_stream>{each});
  }
  return alive;
}

std::vector<Stream> DeviceState::owned_streams() {
  return streams_that([](const StreamState& stream) { return !stream.wrapped(); });
}

std::vector<Stream> DeviceState::exposed_streams() {
  return streams_that([](const StreamState& stream) {
    const Timeline* const timeline = stream.plain_timeline();
    return timeline == nullptr || timeline->exposed();
  });
}

bool DeviceState::capture_under_way() {
  return barriers_.held_back() ||
         std::ranges::any_of(exposed_streams(), [](const Stream& each) { return state_of(each).captured(); });
}

std::unique_ptr<CallbackError> DeviceState::take_callback_failure() noexcept {
  const Locked guard{lock_};
  for (StreamState* each : streams_) {
    if (auto failure = each->take_callback_failure()) return failure;
  }
  return nullptr;
}

std::optional<Capture> DeviceState::declared_capture(NativeStream native) {
  if (!capturing()) return std::nullopt;
  const Locked guard{lock_};
  for (StreamState* each : streams_) {
    if (each->native() != native) continue;
    if (std::optional<Capture> capture = each->declared_capture()) return capture;
  }
  return std::nullopt;
}

const Timeline* DeviceState::affine_timeline_of(NativeStream native) {
  const Locked guard{lock_};
  for (const StreamState* each : streams_) {
    if (each->affine() && each->native() == native) return each->plain_timeline();
  }
  return nullptr;
}

Timeline* DeviceState::take_released_timeline() {
  const Locked guard{lock_};
  if (released_.empty()) return nullptr;
  Timeline* oldest = released_.front();
  released_.pop_front();
  return oldest;
}

Timeline& DeviceState::acquire_timeline() {
  if (Timeline* const orphan = barriers_.take_finished()) {
    orphan->renew();
    return *orphan;
  }
  for (int attempt = 0; attempt < released_timelines_to_try; ++attempt) {
    Timeline* candidate = take_released_timeline();
    if (candidate == nullptr) break;
    if (finished(*candidate)) {
      candidate->renew();
      return *candidate;
    }
    release_timeline(*candidate);
  }
  const Locked guard{lock_};
  return timelines_.emplace_back(backend_);
}

void DeviceState::release_timeline(Timeline& timeline) noexcept {
  if (timeline.affine()) return barriers_.adopt(timeline);
  const Locked guard{lock_};
  succeeds([&]() FOREBAY_NO_ANALYSIS { released_.push_back(&timeline); });
}

Timeline& DeviceState::borrow_timeline(std::uint64_t stream_id) {
  Timeline* fresh = nullptr;
  for (;; fresh = &acquire_timeline()) {
    const Locked guard{lock_};
    if (const auto known = borrowed_.find(stream_id); known != borrowed_.end()) {
      if (fresh != nullptr) released_.push_back(fresh);
      ++known->second.borrowers;
      return *known->second.timeline;
    }
    if (fresh == nullptr) continue;
    forget_idle_borrowed_streams();
    borrowed_[stream_id] = {fresh, 1};
    return *fresh;
  }
}

void DeviceState::return_timeline(std::uint64_t stream_id) noexcept {
  const Locked guard{lock_};
  --borrowed_.find(stream_id)->second.borrowers;
}

// A borrowed stream dies unseen. One that is forgotten while alive loses only the instant reuse of what it
// has freed so far.
void DeviceState::forget_idle_borrowed_streams() {
  if (borrowed_.size() < next_borrowed_sweep_ + borrowed_streams_between_sweeps) return;
  std::erase_if(borrowed_, [&](const auto& entry) FOREBAY_REQUIRES(lock_) {
    if (entry.second.borrowers != 0) return false;
    released_.push_back(entry.second.timeline);
    return true;
  });
  next_borrowed_sweep_ = 2 * borrowed_.size();
}

std::vector<Mark> DeviceState::unfinished_work() {
  std::vector<Mark> marks;
  const Locked guard{lock_};
  for (Timeline& each : timelines_) {
    if (const Mark mark = Mark::now(each); !mark.done()) marks.push_back(mark);
  }
  return marks;
}

void DeviceState::before_fork() noexcept {
  lock_.lock();
  barriers_.before_fork();
}

void DeviceState::after_fork(bool in_child) noexcept {
  if (in_child) {
    for (Timeline& each : timelines_) each.forget_parent();
  }
  barriers_.after_fork(in_child);
  lock_.unlock();
}

}  // namespace forebay::detail
