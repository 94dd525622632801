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

std::optional<Stream> known_stream(DeviceState& device, void* native) {
  if (StreamState& standard = device.default_stream(); standard.native() == native) return Stream{&standard};
  for (const Stream& each : device.exposed_streams()) {
    if (state_of(each).native() == native) return each;
  }
  return std::nullopt;
}

struct PendingWork::Entry {
  /// A stream of the caller's, which is followed only while the caller has a handle of it.
  struct ForeignStream {
    DeviceState* device;
    NativeStream native;

    bool operator==(const ForeignStream&) const = default;
  };

  std::variant<Event, Stream, ForeignStream> work;
  StreamName source;
  /// The work of a parent process never runs in its child.
  std::uint32_t made_at_fork_depth = fork_depth();

  [[nodiscard]] std::optional<Stream> followed() const {
    if (const auto* foreign = std::get_if<ForeignStream>(&work))
      return known_stream(*foreign->device, foreign->native);
    const Stream* const stream = std::get_if<Stream>(&work);
    return stream != nullptr ? std::optional{*stream} : std::nullopt;
  }
  /// Empty if the stream has gone.
  [[nodiscard]] std::optional<Event> end() const {
    if (const Event* const event = std::get_if<Event>(&work)) return *event;
    const auto stream = followed();
    return stream ? std::optional{stream->record()} : std::nullopt;
  }
  [[nodiscard]] bool covers(const Entry& other) const {
    const Event* const mine = std::get_if<Event>(&work);
    const Event* const theirs = std::get_if<Event>(&other.work);
    if (mine == nullptr || theirs == nullptr) return work == other.work;
    // Two threads may record on one stream, and then insert in the other order.
    return source.first != nullptr && source == other.source &&
           mine->c_handle()->mark.sequence >= theirs->c_handle()->mark.sequence;
  }
  [[nodiscard]] bool done() const {
    if (const auto stream = followed(); stream && state_of(*stream).captured()) return false;
    const auto event = end();
    return !event || event->done();
  }
};

void PendingWork::add(const Stream& stream) {
  const StreamState& state = state_of(stream);
  if (state.is_calling_thread()) return;
  if (!state.captured()) return insert({stream.record(), name_of(stream)});
  // An event would become a node of the graph, which is likely to be launched on the same stream.
  if (state.owned()) return follow(stream);
  insert({Entry::ForeignStream{&state.device(), state.native()}, name_of(stream)});
}

void PendingWork::follow(const Stream& stream) {
  if (!state_of(stream).is_calling_thread()) insert({stream, name_of(stream)});
}

void PendingWork::order_before(const Stream& stream) const {
  const StreamName own = name_of(stream);
  for (const auto& each : entries()) {
    if (own.first != nullptr && each->source == own) continue;
    if (const auto end = each->end()) stream.wait(*end);
  }
}

void PendingWork::wait() {
  for (const auto& each : entries()) {
    if (const auto end = each->end()) end->synchronize();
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
