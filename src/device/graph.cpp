#include <forebay/graph.hpp>

#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/assert.hpp"
#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/locked.hpp"
#include "device/graph_state.hpp"

using forebay::detail::DeviceState;
using forebay::detail::Locked;
using forebay::detail::Position;
using forebay::detail::Timeline;

namespace forebay::detail {
namespace {

// A forked child never comes here: no device that has graphs survives a fork.
class ReportedCaptures {
 public:
  /// The second is true for the first call with that id.
  std::pair<GraphMemory, bool> memory_of(std::uint64_t capture_id) {
    const Locked guard{lock_};
    const auto [entry, is_new] = entries_.try_emplace(capture_id);
    return {entry->second.memory, is_new};
  }

  /// From now on only an explicit release ends it.
  void claim(const GraphMemory& memory) noexcept {
    const Locked guard{lock_};
    for (auto& [id, entry] : entries_) entry.claimed |= entry.memory == memory;
  }

  /// Dropping the result releases the memory.
  std::optional<GraphMemory> take_unless_claimed(std::uint64_t capture_id) noexcept {
    const Locked guard{lock_};
    const auto found = entries_.find(capture_id);
    if (found == entries_.end() || found->second.claimed) return std::nullopt;
    return entries_.extract(found).mapped().memory;
  }

  /// The caller holds a reference.
  void forget(const forebay_graph_memory* memory) noexcept {
    const Locked guard{lock_};
    std::erase_if(entries_, [&](const auto& entry) { return entry.second.memory.c_handle() == memory; });
  }

 private:
  struct Entry {
    GraphMemory memory;
    bool claimed{};
  };

  SpinLock lock_;
  std::unordered_map<std::uint64_t, Entry> entries_ FOREBAY_GUARDED_BY(lock_);
};

void release_as(const GraphMemory& memory, forebay_graph_memory::Reuse reuse) {
  if (!try_release(memory, reuse)) {
    fail(ErrorCode::invalid_state,
         "cannot release a graph's memory during its capture; close its CaptureScope first");
  }
}

}  // namespace

bool try_release(const GraphMemory& memory, forebay_graph_memory::Reuse reuse) {
  const bool released = memory.c_handle()->try_release(reuse);
  if (released) immortal<ReportedCaptures>().forget(memory.c_handle());
  return released;
}

GraphMemory graph_of_capture(Backend& backend, NativeStream stream, std::uint64_t capture_id) {
  auto& captures = immortal<ReportedCaptures>();
  const auto found = captures.memory_of(capture_id);
  if (!found.second) return found.first;
  // The driver drops this once the graph, its instances and their launches have ended.
  const std::shared_ptr<void> graph_lifetime{
      nullptr, [&captures, capture_id](void* /*nothing*/) { captures.take_unless_claimed(capture_id); }};
  bool attached = false;
  succeeds([&] { attached = backend.keep_for_graph(stream, graph_lifetime); });
  if (!attached) captures.claim(found.first);
  return found.first;
}

void retain(forebay_graph_memory* memory) noexcept {
  memory->references.retain();
}

// NOLINTNEXTLINE(bugprone-exception-escape): only `Reuse::after_barrier` throws
void release(forebay_graph_memory* memory) noexcept {
  if (!memory->references.release()) return;
  memory->try_release(forebay_graph_memory::Reuse::at_once);
  delete memory;
}

}  // namespace forebay::detail

Position forebay_graph_memory::open_scope(DeviceState& device) {
  return add_branch(device, 0, 1);
}

void forebay_graph_memory::close_scope() noexcept {
  const Locked guard{lock_};
  FOREBAY_ASSERT(open_scopes_ != 0 && !released_);
  --open_scopes_;
}

Position forebay_graph_memory::position_of(DeviceState& device, std::uint64_t stream_id) {
  if (stream_id != 0) {
    const Locked guard{lock_};
    for (const Branch& each : branches_) {
      if (each.device == &device && each.stream_id == stream_id) return each.position;
    }
  }
  return add_branch(device, stream_id, 0);
}

Position forebay_graph_memory::add_branch(DeviceState& device, std::uint64_t stream_id, std::size_t scopes) {
  Branch branch{&device, stream_id, {}};
  try {
    for (Timeline** timeline : {&branch.position.timeline, &branch.position.graph_inputs}) {
      *timeline = &device.acquire_timeline();
      (*timeline)->hold_for_graph();
    }
    const Locked guard{lock_};
    if (!released_) {
      branches_.push_back(branch);
      open_scopes_ += scopes;
      return branch.position;
    }
  } catch (...) {
    finish(branch);
    throw;
  }
  finish(branch);
  forebay::detail::fail(forebay::ErrorCode::invalid_state,
                        "cannot capture into graph memory that was released; make a new GraphMemory");
}

bool forebay_graph_memory::try_release(Reuse reuse) {
  std::vector<Branch> ended;
  {
    const Locked guard{lock_};
    if (open_scopes_ != 0) return false;
    for (const Branch& each : branches_) {
      if (reuse == Reuse::after_barrier)
        each.device->require_barriers("release graph memory after a barrier");
    }
    released_ = true;
    ended.swap(branches_);
  }
  for (const Branch& each : ended) finish(each, reuse);
  return true;
}

void forebay_graph_memory::finish(const Branch& branch, Reuse reuse) noexcept {
  for (Timeline* timeline : {branch.position.timeline, branch.position.graph_inputs}) {
    if (timeline == nullptr) continue;
    if (reuse == Reuse::after_barrier) {
      timeline->follow_device(branch.device->barriers());
    } else {
      timeline->complete(timeline->open());
    }
    branch.device->release_timeline(*timeline);
  }
}

namespace forebay {

GraphMemory::GraphMemory() : Handle{detail::Counted{new forebay_graph_memory}} {}

GraphMemory GraphMemory::of(const Stream& capturing) {
  detail::StreamState& stream = detail::state_of(capturing);
  stream.device().require_driver("ask about a capture");
  if (!stream.borrowed()) {
    detail::fail(ErrorCode::invalid_argument,
                 "GraphMemory::of takes a borrowed stream; on any other, declare the capture "
                 "with a CaptureScope");
  }
  const std::optional<detail::Capture> capture = stream.reported_capture();
  if (!capture) {
    detail::fail(ErrorCode::invalid_state,
                 "the stream is not capturing; ask for a graph's memory before its capture ends");
  }
  detail::immortal<detail::ReportedCaptures>().claim(capture->memory);
  return capture->memory;
}

void GraphMemory::release() const {
  detail::release_as(*this, forebay_graph_memory::Reuse::at_once);
}

void GraphMemory::release_after_barrier() const {
  detail::release_as(*this, forebay_graph_memory::Reuse::after_barrier);
}

CaptureScope::CaptureScope(const Stream& stream, const GraphMemory& memory) : stream_{stream} {
  detail::state_of(stream).begin_capture(memory);
}

CaptureScope::~CaptureScope() {
  detail::succeeds([&] { detail::state_of(stream_).end_capture(); });
}

}  // namespace forebay
