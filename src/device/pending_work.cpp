#include "device/pending_work.hpp"

#include <algorithm>
#include <utility>
#include <variant>

#include "base/immortal.hpp"
#include "base/locked.hpp"
#include "device/event_state.hpp"
#include "device/stream_state.hpp"

namespace forebay::detail {
namespace {

// Memory that outlives many streams forgets their finished work once it has this many entries.
constexpr std::size_t entries_before_pruning = 16;

/// One for all records, so that a fork can take it. An entry is never destroyed under it, since that may call
/// the driver.
struct PendingWorkLock final : ForkParticipant {
  PendingWorkLock() { register_for_fork(ForkStage::innermost); }
  void before_fork() noexcept override FOREBAY_ACQUIRE(lock) { lock.lock(); }
  void after_fork(bool /*in_child*/) noexcept override FOREBAY_RELEASE(lock) { lock.unlock(); }

  SpinLock lock;
};

/// Names a stream without holding it. A timeline passes from one stream to another, and then changes its
/// generation. The first is null where there is no telling.
using StreamName = std::pair<const Timeline*, std::uint32_t>;

StreamName name_of(const Stream& stream) noexcept {
  const Timeline* const timeline = state_of(stream).own_timeline();
  return {timeline, timeline != nullptr ? timeline->generation() : 0};
}

}  // namespace

struct PendingWork::Entry {
  std::variant<Event, Stream> work;
  StreamName source;
  /// The work of a parent process never runs in its child.
  std::uint32_t made_at_fork_depth = fork_depth();

  [[nodiscard]] Event end() const {
    const Stream* const stream = std::get_if<Stream>(&work);
    return stream != nullptr ? stream->record() : std::get<Event>(work);
  }
  [[nodiscard]] bool covers(const Entry& other) const noexcept {
    const Event* const mine = std::get_if<Event>(&work);
    const Event* const theirs = std::get_if<Event>(&other.work);
    if (mine == nullptr || theirs == nullptr) return work == other.work;
    // Two threads may record on one stream, and then insert in the other order.
    return source.first != nullptr && source == other.source &&
           mine->c_handle()->mark.sequence >= theirs->c_handle()->mark.sequence;
  }
  [[nodiscard]] bool done() const {
    const Stream* const stream = std::get_if<Stream>(&work);
    return (stream == nullptr || !state_of(*stream).captured()) && end().done();
  }
};

void PendingWork::add(const Stream& stream) {
  const StreamState& state = state_of(stream);
  if (state.is_calling_thread()) return;
  if (!state.captured()) return insert({stream.record(), name_of(stream)});
  // An event would become a node of the graph, which is likely to be launched on the same stream.
  if (state.owned()) follow(stream);
}

void PendingWork::follow(const Stream& stream) {
  if (!state_of(stream).is_calling_thread()) insert({stream, name_of(stream)});
}

void PendingWork::order_before(const Stream& stream) const {
  const StreamName own = name_of(stream);
  for (const auto& each : entries()) {
    if (own.first == nullptr || each->source != own) stream.wait(each->end());
  }
}

void PendingWork::wait() {
  for (const auto& each : entries()) {
    each->end().synchronize();
    erase(*each);
  }
}

PendingWork::Entries PendingWork::entries() const {
  Entries found;
  {
    const Locked guard{immortal<PendingWorkLock>().lock};
    found = entries_;
  }
  std::erase_if(found, [](const auto& each) { return each->made_at_fork_depth != fork_depth(); });
  return found;
}

void PendingWork::insert(Entry entry) {
  auto added = std::make_shared<const Entry>(std::move(entry));
  {
    const Locked guard{immortal<PendingWorkLock>().lock};
    const auto covered = std::find_if(entries_.begin(), entries_.end(),
                                      [&](const auto& each) { return added->covers(*each); });
    if (covered != entries_.end()) return covered->swap(added);
    entries_.push_back(added);
    if (entries_.size() < entries_before_pruning || in_stream_callback()) return;
  }
  for (const auto& each : entries()) {
    if (each != added && each->done()) erase(*each);
  }
}

// The caller holds the entry.
void PendingWork::erase(const Entry& entry) noexcept {
  const Locked guard{immortal<PendingWorkLock>().lock};
  std::erase_if(entries_, [&](const auto& each) { return each.get() == &entry; });
}

}  // namespace forebay::detail
