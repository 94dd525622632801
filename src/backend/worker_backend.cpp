#include "backend/worker_backend.hpp"

#include <cstring>
#include <mutex>
#include <utility>

#include "backend/work_queue.hpp"
#include "base/fail.hpp"
#include "base/fork_safe_mutex.hpp"
#include "base/immortal.hpp"

namespace forebay::detail {
namespace {

// One lock for the slots of all devices: a fork takes it, and there may be hundreds of them.
struct SlotRegistry {
  ForkSafeMutex mutex{ForkStage::backends};
  std::uint64_t last_id{};
};

}  // namespace

class WorkerBackend::WorkerEvent final : public BackendEvent {
 public:
  WorkerEvent(WorkerBackend& backend, std::shared_ptr<WorkQueue> queue, WorkQueue::Position position) noexcept
      : backend_{backend}, queue_{std::move(queue)}, position_{position} {}

  bool done() override {
    backend_.begin_call("query event");
    return queue_->reached(position_);
  }

  void synchronize() override {
    backend_.begin_call("synchronize event");
    queue_->block_until(position_);
  }

  void* native_handle() noexcept override { return this; }

  /// Null is the calling thread.
  void hold_back(WorkQueue* waiting) const {
    if (waiting != nullptr) {
      waiting->push_wait(queue_, position_);
    } else {
      queue_->block_until(position_);
    }
  }

 private:
  WorkerBackend& backend_;
  std::shared_ptr<WorkQueue> queue_;
  WorkQueue::Position position_;
};

WorkerBackend::WorkerBackend(DefaultStream kind)
    : complete_{std::make_shared<WorkerEvent>(*this, WorkQueue::create(), 0)} {
  default_ = &occupy_slot(kind == DefaultStream::worker ? WorkQueue::create() : nullptr);
}

StreamAbilities WorkerBackend::stream_abilities() const noexcept {
  return {.launch = true,
          .default_is_calling_thread = default_->queue == nullptr,
          .barriers = true,
          .barrier_events = true};
}

NativeStream WorkerBackend::create_stream() {
  begin_call("create stream");
  return &occupy_slot(WorkQueue::create());
}

void WorkerBackend::destroy_stream(NativeStream stream) noexcept {
  succeeds([&] { begin_call("destroy stream"); });
  succeeds([&] {
    const std::scoped_lock lock{immortal<SlotRegistry>().mutex};
    if (Slot& slot = find_slot(stream); &slot != default_) {
      slot = {.next_vacant = std::exchange(vacant_, &slot)};
    }
  });
}

NativeStream WorkerBackend::accept_stream(NativeStream stream) {
  begin_call("check stream");
  const std::scoped_lock lock{immortal<SlotRegistry>().mutex};
  return &find_slot(stream);
}

std::uint64_t WorkerBackend::stream_id(NativeStream stream) {
  begin_call("get stream id");
  const std::scoped_lock lock{immortal<SlotRegistry>().mutex};
  return find_slot(stream).id;
}

std::shared_ptr<BackendEvent> WorkerBackend::record(NativeStream stream) {
  begin_call("record event");
  const auto& queue = queue_of(stream);
  if (queue == nullptr) return complete_;
  const WorkQueue::Position end = queue->end();
  if (queue->reached(end)) return complete_;
  return std::make_shared<WorkerEvent>(*this, queue, end);
}

bool WorkerBackend::wait(NativeStream stream, const std::shared_ptr<BackendEvent>& event) {
  const auto* ours = dynamic_cast<const WorkerEvent*>(event.get());
  if (ours == nullptr) return false;
  begin_call("wait for event");
  ours->hold_back(queue_of(stream).get());
  return true;
}

void WorkerBackend::synchronize(NativeStream stream) {
  begin_call("synchronize stream");
  // A copy, since the work waited for may destroy the stream.
  if (const std::shared_ptr<WorkQueue> queue = queue_of(stream)) queue->block_until(queue->end());
}

std::shared_ptr<BackendEvent> WorkerBackend::record_barrier() {
  begin_call("record barrier");
  std::unique_lock lock{immortal<SlotRegistry>().mutex};
  const std::vector<std::weak_ptr<WorkQueue>> queues = queues_;
  lock.unlock();
  const std::shared_ptr<WorkQueue> barrier = WorkQueue::create();
  for (const auto& each : queues) {
    if (const std::shared_ptr<WorkQueue> queue = each.lock()) barrier->push_wait(queue, queue->end());
  }
  return std::make_shared<WorkerEvent>(*this, barrier, barrier->end());
}

void WorkerBackend::call(NativeStream stream, std::function<void()> function) {
  begin_call("queue function");
  submit(stream, std::move(function));
}

void WorkerBackend::launch(NativeStream stream, std::function<void()> function, std::vector<Range> ranges) {
  begin_call("launch");
  submit(stream, with_access(std::move(function), ranges));
}

void WorkerBackend::copy(NativeStream stream, const Operand& to, const Operand& from, std::size_t bytes) {
  begin_call("copy");
  submit(stream,
         [target = data_of(to), source = data_of(from), bytes] { std::memcpy(target, source, bytes); });
}

void WorkerBackend::fill(NativeStream stream, const Operand& to, std::uint8_t value, std::size_t bytes) {
  begin_call("fill");
  submit(stream, [target = data_of(to), value, bytes] { std::memset(target, value, bytes); });
}

WorkerBackend::Slot& WorkerBackend::occupy_slot(std::shared_ptr<WorkQueue> queue) {
  auto& registry = immortal<SlotRegistry>();
  const std::scoped_lock lock{registry.mutex};
  if (queues_.size() == queues_.capacity()) {
    std::erase_if(queues_, [](const auto& each) { return each.expired(); });
    queues_.reserve(2 * queues_.size());
  }
  queues_.push_back(queue);
  if (vacant_ == nullptr) {
    auto fresh = std::make_unique<Slot>();
    Slot* handle = fresh.get();
    slots_.emplace(handle, std::move(fresh));
    vacant_ = handle;
  }
  Slot& slot = *std::exchange(vacant_, vacant_->next_vacant);
  slot = {.queue = std::move(queue), .id = ++registry.last_id};
  return slot;
}

WorkerBackend::Slot& WorkerBackend::find_slot(NativeStream stream) {
  if (stream == nullptr) return *default_;
  const auto found = slots_.find(stream);
  if (found == slots_.end() || found->second->id == 0) refuse(stream);
  return *found->second;
}

const std::shared_ptr<WorkQueue>& WorkerBackend::queue_of(NativeStream stream) const {
  const Slot& slot = stream != nullptr ? *static_cast<const Slot*>(stream) : *default_;
  if (slot.id == 0) refuse(stream);
  return slot.queue;
}

void WorkerBackend::refuse(NativeStream stream) const {
  fail(ErrorCode::invalid_argument,
       "{} is not a stream of this {} device: it was destroyed, is another device's, or never was a stream; "
       "pass the native handle of a live one",
       stream, family());
}

void WorkerBackend::submit(NativeStream stream, std::function<void()> function) {
  if (const auto& queue = queue_of(stream)) {
    queue->push(std::move(function));
  } else {
    function();
  }
}

}  // namespace forebay::detail
