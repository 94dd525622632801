#include "pool/recovery.hpp"

#include <forebay/size.hpp>

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "device/embedder.hpp"
#include "device/waits.hpp"
#include "pool/registry.hpp"

namespace forebay::detail {
namespace {

constexpr std::size_t streams_to_poll_at_once = 16;
// Other threads can take the memory that a round frees, so rounds repeat while free pages would cover the
// request. The upper bound is for a driver that refuses memory which it reports as free.
constexpr int min_recovery_rounds = 3;
constexpr int max_recovery_rounds = 256;

// The defaults of `pending_limit`. Blocking the host costs more than making a stream wait, so its threshold
// is higher.
constexpr std::size_t pending_small_bytes = 16 * mib;
constexpr std::size_t pending_large_bytes = 128 * mib;
constexpr std::size_t pending_bytes_before_host_waits = gib;
constexpr std::size_t pending_share_of_peak = 8;
// In ordinary host memory, growth competes with the rest of the process, so the host waits sooner. The wait
// has a time-out, since the stream may be waiting for what the calling thread does next.
constexpr std::size_t pending_process_bytes = 4 * mib;
constexpr std::chrono::milliseconds host_wait_timeout{500};
// Enough to reach the next shortage of a pool that is still growing. Then a warm loop calls no driver again.
constexpr int early_barriers_after_growth = 256;
// A driver reports on a thread of its own that a graph has been destroyed, and cannot be asked.
constexpr std::chrono::milliseconds graph_end_timeout{100};

std::size_t graphs_with_memory(Storage& storage) {
  const Locked guard{storage.lock};
  const std::vector<Mark> marks = storage.all_marks();
  return std::ranges::count_if(marks,
                               [](const Mark& each) { return !each.timeline->waitable() && !each.done(); });
}

}  // namespace

// A capture that only the driver knows of is declared for the duration, so that no device-wide barrier
// invalidates it.
Recovery::Recovery(PoolState& pool, const Request& request, StreamState& stream)
    : pool_{pool},
      storage_{pool.storage()},
      settings_{pool.settings()},
      request_{request},
      stream_{stream},
      in_capture_{meets_capture()} {
  if (in_capture_) stream_.device().barriers().begin_capture();
}

Recovery::~Recovery() {
  if (in_capture_) stream_.device().barriers().end_capture();
}

bool Recovery::meets_capture() const {
  if (in_stream_callback()) return false;
  if (request_.position.capturing()) return true;
  Backend& backend = stream_.device().backend();
  if (!stream_.affine() || !backend.stream_abilities().graphs) return false;
  ++storage_.driver_calls;
  return backend.capture_status(stream_.native()).state != CaptureStatus::State::none;
}

void* Recovery::run() {
  if (void* block = take_cheaply()) return block;
  if (in_stream_callback()) {
    if (settings_.traits.process_memory) {
      if (void* block = spill()) return block;
      give_up();
    }
    pool_.fail_out_of_memory(
        request_, "a stream callback may not call the driver, and the pool has no such block cached",
        "allocate before queueing the callback, or warm the pool first");
  }
  return unlocked([this] { return take_by_any_means(); });
}

// The wait of an affine stream is not interruptible, since a GPU library would report the interrupt as a CUDA
// failure.
void* Recovery::unlocked(const std::function<void*()>& step) const {
  return embedder().unlocked(!stream_.affine(), step);
}

void* Recovery::take_by_any_means() {
  struct Stall {
    std::atomic<std::uint64_t>& total;
    Clock::time_point start = Clock::now();
    ~Stall() { total += std::chrono::nanoseconds{Clock::now() - start}.count(); }
  } const stall{pool_.stall_nanoseconds};
  ++pool_.stalls;
  const std::size_t graphs = graphs_with_memory(storage_);
  do {
    for (int round = 0; round < max_recovery_rounds; ++round) {
      if (round >= min_recovery_rounds && !free_pages_would_cover()) break;
      if (void* block = take_after_waiting()) return block;
    }
  } while (ask_handler());
  if (void* block = spill()) return block;
  if (void* block = take_from_destroyed_graphs(graphs)) return block;
  give_up();
}

void* Recovery::take_from_destroyed_graphs(std::size_t graphs) {
  if (storage_.usage().bytes + request_.charged > pool_.supply().pages.limit()) return nullptr;
  const Deadline deadline = Clock::now() + graph_end_timeout;
  for (BackOff back_off; graphs != 0; back_off.pause()) {
    const std::size_t before = std::exchange(graphs, graphs_with_memory(storage_));
    if (graphs < before) {
      if (void* block = take_after_waiting()) return block;
    }
    if (Clock::now() >= deadline) break;
  }
  return nullptr;
}

void* Recovery::try_without_waiting() {
  void* const block = take_cheaply();
  if (block != nullptr || in_stream_callback()) return block;
  return unlocked([this] { return take_all_that_is_idle(); });
}

void* Recovery::take_cheaply() {
  if (in_stream_callback()) return take_in_callback();
  if (void* block = take_finished_frees()) return block;
  if (void* block = take_if_too_much_is_pending()) return block;
  if (stream_.affine() && !request_.shortage.small) note_backlog();
  // Pages do not move during a capture. Nor do they in checked mode, where quarantined blocks would look like
  // fragmentation.
  if (!is_outside_captures() || pool_.checking() != nullptr) return grow(Moves::none);
  if (pool_.supply().prefers_moving(request_)) {
    // Only completed frees and released slabs can move, so every stream is polled first, this one included.
    storage_.poll(storage_.pending_marks());
    if (void* block = storage_.take(request_, true)) return block;
    const Locked guard{storage_.lock};
    storage_.retire();
  }
  return grow(Moves::by_policy);
}

void* Recovery::take_in_callback() {
  pool_.flush(false);
  request_.shortage.need.depth = SIZE_MAX;
  void* block = storage_.take(request_, true);
  if (block == nullptr && settings_.traits.process_memory) {
    block = grow(pool_.supply().prefers_moving(request_) ? Moves::by_policy : Moves::none);
  }
  if (block == nullptr && settings_.traits.process_memory) block = grow(Moves::all);
  return block;
}

void* Recovery::take_finished_frees() {
  PendingFrees& pending_frees = request_.heap->pending_frees;
  for (std::size_t polled = 0;; polled += streams_to_poll_at_once) {
    std::vector<Mark> marks;
    if (const Locked guard{storage_.lock}; polled <= pending_frees.active_lists()) {
      pending_frees.add_next_marks(marks, streams_to_poll_at_once, request_.shortage.need.stream_list);
    }
    if (!storage_.poll(marks)) return storage_.take(request_, true);
    if (void* block = storage_.take(request_)) return block;
  }
}

// When the host runs far ahead of several affine streams, the pool grows for want of memory that is stuck on
// the others. Two things then reduce that. A stream spares ready memory, which it would keep from the rest.
// And barriers are recorded ahead of need, since one that is recorded at a shortage completes too late for
// it.
void Recovery::note_backlog() {
  const Locked guard{storage_.lock};
  const std::size_t allowed = storage_.caches.usage().peak_bytes / pending_share_of_peak;
  const bool is_large = request_.heap->pending_frees.waiting_bytes(request_.shortage, true) >
                        std::max(allowed, pending_large_bytes);
  request_.heap->blocks.spare_ready(is_large);
  if (is_large) pool_.early_barriers = early_barriers_after_growth;
}

// A program may use an idle affine stream's new block on any other stream, which a wait on the affine stream
// would not order.
bool Recovery::host_waits() const noexcept {
  return settings_.traits.cpu_written || stream_.is_calling_thread() || stream_.affine();
}

std::optional<Recovery::Deadline> Recovery::wait_for_pending_until() {
  const Locked guard{storage_.lock};
  PendingFrees& pending_frees = request_.heap->pending_frees;
  const std::size_t waiting = pending_frees.waiting_bytes(request_.shortage, host_waits());
  const auto only_if = [](bool waits) { return waits ? std::optional{Deadline::max()} : std::nullopt; };
  if (settings_.pending_limit) return only_if(waiting > *settings_.pending_limit);
  if (stream_.affine() && request_.shortage.need.stream_list != ready_list) {
    // Where barriers can only block, nothing polls them, so memory that no stream can reuse would otherwise
    // fill the device.
    return only_if(!stream_.device().backend().stream_abilities().barrier_events &&
                   pending_frees.stranded_bytes() > pending_bytes_before_host_waits);
  }
  if (request_.shortage.small && !host_waits()) return only_if(waiting > pending_small_bytes);
  // One block of any size may be pending, or two streams could never work on large blocks at once.
  const std::size_t allowed =
      std::max(storage_.caches.usage().peak_bytes / pending_share_of_peak, request_.charged);
  if (waiting <= allowed) return std::nullopt;
  if (!host_waits()) return only_if(waiting > pending_large_bytes);
  // The pending work may be waiting for what the interpreter's thread does next.
  if (waiting > pending_bytes_before_host_waits && !embedder().holds_lock()) return Deadline::max();
  if (!settings_.traits.process_memory || waiting <= pending_process_bytes || !pending_frees.stalled.done())
    return std::nullopt;
  return Clock::now() + host_wait_timeout;
}

void* Recovery::take_if_too_much_is_pending() {
  const std::optional<Deadline> deadline =
      request_.position.capturing() ? std::nullopt : wait_for_pending_until();
  if (!deadline) return nullptr;
  if (!host_waits()) return take_from_other_streams();
  return unlocked([&] { return wait_while_too_much_is_pending(*deadline); });
}

void* Recovery::wait_while_too_much_is_pending(Deadline deadline) {
  std::vector<Mark> marks = storage_.pending_marks();
  while (!marks.empty()) {
    if (!wait_for_any(marks, deadline)) {
      const Locked guard{storage_.lock};
      request_.heap->pending_frees.stalled = {marks.front().timeline,
                                              marks.front().timeline->completed() + 1};
      break;
    }
    if (void* block = storage_.take(request_, true)) return block;
    // Once one barrier has passed, the other streams' frees need no further wait.
    if (stream_.affine()) continue;
    const std::optional<Deadline> next = wait_for_pending_until();
    if (!next) break;
    deadline = std::min(deadline, *next);
  }
  return nullptr;
}

void* Recovery::grow(Moves moves) {
  Supply& supply = pool_.supply();
  for (;;) {
    {
      const Locked supplying{supply.pages.mutex};
      const std::size_t before = supply.pages.reserved_bytes();
      refusal_ = supply.grow(request_, moves);
      const std::size_t after = supply.pages.reserved_bytes();
      if (pool_.retention() != nullptr && after > before)
        pool_.retention()->after_growth(after - before, after);
    }
    if (refusal_ != Supplied::yes) return nullptr;
    // Another thread may be quicker, and then this one grows the pool again.
    if (void* block = storage_.take(request_)) return block;
  }
}

void* Recovery::take_from_other_streams() {
  if (host_waits() || request_.position.capturing()) return nullptr;
  for (;;) {
    Mark donor;
    {
      const Locked guard{storage_.lock};
      donor = request_.heap->pending_frees.find_donor(request_.shortage);
    }
    if (donor.timeline == nullptr) return nullptr;

    const Timeline::Recorded recorded = donor.timeline->event_after(donor.sequence, storage_.driver_calls);
    Mark successor;
    if (recorded.event) {
      ++storage_.driver_calls;
      stream_.wait(recorded.event);
      note_stream_wait(queue_timeline(stream_), {donor.timeline, recorded.sequence});
      successor = Mark::now(*stream_.position_after_work(storage_.driver_calls).timeline);
    } else if (!donor.done()) {
      return nullptr;
    }
    if (Checking* const checking = pool_.checking())
      checking->checker().on_hand_over(*donor.timeline, *request_.position.timeline);
    {
      const Locked guard{storage_.lock};
      request_.heap->pending_frees.adopt(donor, successor);
    }
    if (void* block = storage_.take(request_)) return block;
  }
}

bool Recovery::is_outside_captures() const noexcept {
  return !request_.position.capturing() && !storage_.device.capturing();
}

std::vector<std::shared_ptr<PoolState>> Recovery::competing_pools() const {
  // Every pool takes virtual address space, whatever its device.
  const bool for_addresses = refusal_ == Supplied::no_addresses;
  if ((refusal_ != Supplied::device_full && !for_addresses) || !is_outside_captures()) return {};
  return competing_pools_of(pool_, for_addresses);
}

std::vector<std::shared_ptr<PoolState>> competing_pools_of(const PoolState& pool, bool any_memory) {
  std::vector<std::shared_ptr<PoolState>> pools = all_pools();
  std::erase_if(pools, [&](const auto& other) {
    const bool same_memory = other->settings().source == pool.settings().source ||
                             (other->settings().traits.cpu_written && pool.settings().traits.cpu_written);
    return other.get() == &pool || !(same_memory || any_memory) || other->device().lost_in_fork();
  });
  return pools;
}

void* Recovery::take_all_that_is_idle() {
  if (is_outside_captures()) run_deferred_tasks();
  pool_.flush(is_outside_captures());
  storage_.poll(pool_.pending_marks());
  for (const std::size_t depth : {usual_depth, SIZE_MAX}) {
    request_.shortage.need.depth = depth;
    if (void* block = storage_.take(request_, true)) return block;
    if (void* block = grow(is_outside_captures() ? Moves::all : Moves::none)) return block;
  }
  for (const auto& other : competing_pools()) {
    if (other->yield_memory() == 0 && refusal_ != Supplied::no_addresses) continue;
    if (void* block = grow(Moves::all)) return block;
  }
  if (void* block = take_from_other_streams()) return block;
  const bool may_evict = is_outside_captures() && !settings_.traits.cpu_written;
  while (may_evict && refusal_ == Supplied::device_full && storage_.device.evict_some()) {
    if (void* block = grow(Moves::all)) return block;
  }
  return nullptr;
}

bool Recovery::waiting_could_help() {
  if (request_.position.capturing()) return false;
  const std::size_t wanted = request_.shortage.small ? request_.charged : request_.shortage.need.bytes;
  if (wanted + storage_.usage().bytes > pool_.supply().pages.limit()) return false;
  if (refusal_ != Supplied::device_full) return true;
  ++storage_.driver_calls;
  std::size_t obtainable = settings_.source->info().free_bytes + pool_.idle_bytes();
  for (const auto& other : competing_pools()) obtainable += other->idle_bytes();
  return wanted <= obtainable;
}

bool Recovery::graphs_hold_memory() {
  return graphs_with_memory(storage_) != 0;
}

bool Recovery::free_pages_would_cover() {
  if (refusal_ == Supplied::no_addresses || !is_outside_captures() || graphs_hold_memory()) return false;
  const std::size_t wanted = align_up(request_.shortage.need.bytes, settings_.traits.exact ? 1 : page_bytes);
  auto [obtainable, occupied] = pool_.reclaimable();
  if (wanted + occupied > pool_.supply().pages.limit()) return false;
  if (refusal_ != Supplied::device_full) return true;
  for (const auto& other : competing_pools()) obtainable += other->reclaimable().idle_bytes;
  if (obtainable == 0) return false;
  ++storage_.driver_calls;
  return wanted <= obtainable + settings_.source->info().free_bytes;
}

void* Recovery::take_after_waiting() {
  if (void* block = take_all_that_is_idle()) return block;
  if (!waiting_could_help()) return nullptr;
  std::vector<Mark> marks = pool_.pending_marks();
  for (const auto& other : competing_pools()) {
    const std::vector<Mark> theirs = other->pending_marks();
    marks.insert(marks.end(), theirs.begin(), theirs.end());
  }
  while (!marks.empty()) {
    wait_for_any(marks);
    if (void* block = take_all_that_is_idle()) return block;
  }
  return nullptr;
}

// It polls, since a driver cannot wait for the first of several streams, and one of them may be stalled. A
// device-wide barrier waits for all of them anyway.
bool Recovery::wait_for_any(std::vector<Mark>& marks, Deadline deadline) {
  const auto affine = [](const Mark& each) { return each.timeline->affine(); };
  if (deadline == Deadline::max() && (stream_.affine() || std::all_of(marks.begin(), marks.end(), affine))) {
    marks.front().timeline->wait(marks.front().sequence, storage_.driver_calls);
    marks.erase(marks.begin());
    return true;
  }
  const auto progress = [&] {
    Sequence sum = 0;
    for (const Mark& each : marks) sum += each.timeline->completed();
    return sum;
  };
  const auto settled = [&](const Mark& each) {
    if (each.timeline->poll(each.sequence, storage_.driver_calls)) return true;
    // A capture can also keep the poll from recording its event, and may be this very thread's.
    return !each.timeline->waitable() || each.timeline->closed() < each.sequence;
  };
  const Sequence before = progress();
  for (BackOff back_off; std::erase_if(marks, settled) == 0 && progress() == before; back_off.pause()) {
    embedder().check_signals();
    if (Clock::now() >= deadline) return false;
  }
  return true;
}

bool Recovery::ask_handler() {
  const auto handler = pool_.handler();
  if (!handler || this_thread().in_handler || fruitless_handler_calls_ == max_fruitless_handler_calls)
    return false;

  const auto in_use = [&] {
    std::int64_t bytes = storage_.usage().bytes;
    for (const auto& other : competing_pools()) bytes += other->storage().usage().bytes;
    return bytes;
  };
  const std::int64_t before = in_use();
  const HandlerCall call;
  const bool again = (*handler)(request_.requested);
  if (in_use() >= before) ++fruitless_handler_calls_;
  return again;
}

void Recovery::give_up() {
  std::string cause = "the device is full";
  std::string advice = "free or unlock blocks, or end other programs that use the device";
  if (refusal_ == Supplied::at_limit) {
    cause = "that would pass the pool's limit";
    advice = "free or unlock blocks, or raise the limit";
  } else if (refusal_ == Supplied::no_addresses) {
    cause = "the system refuses more virtual address space";
    advice = "raise ulimit -v, or give pools a limit so that each reserves less";
  } else if (MemoryInfo info; succeeds([&] { info = settings_.source->info(); })) {
    cause = text("the device is full ({} free of {})", format_size(info.free_bytes),
                 format_size(info.total_bytes));
  }

  if (const std::size_t idle = pool_.idle_bytes(); idle >= request_.charged) {
    if (!is_outside_captures() || storage_.device.barriers().held_back()) {
      cause +=
          text("; {} is idle, but none can be moved or released during a graph capture", format_size(idle));
      advice = "call collect before the capture, " + advice;
    } else if (graphs_hold_memory() || storage_.has_heap([](const Heap& each) { return each.pinned; })) {
      cause += text("; {} is idle, but graphs hold some of it", format_size(idle));
      advice = "release graph memory, " + advice;
    } else {
      cause += text("; {} is idle, but in gaps between live blocks, and only {}", format_size(idle),
                    settings_.traits.paged ? "free handles, of 2 MiB or more, can move"
                                           : "empty segments can be released");
      advice = "allocate long-lived blocks together or from a pool of their own, " + advice;
    }
  } else if (refusal_ == Supplied::at_limit && !settings_.traits.exact &&
             storage_.usage().bytes + request_.charged <= pool_.supply().pages.limit()) {
    cause += ", which counts whole 2 MiB pages";
  }
  if (is_on_host(request_.heap->pages) && refusal_ == Supplied::device_full) {
    cause = "the host has no more memory for a group that lives there";
    advice = "free some of the group's blocks, or end other programs";
  } else if (const PageTable& pages = pool_.supply().pages; spill_refusal_ == Supplied::at_limit) {
    cause += text("; with {} spilled, it would pass spill={} too", format_size(pages.spilled_bytes()),
                  format_size(pages.spill_limit()));
    advice = "allow more spill, " + advice;
  } else if (spill_refusal_ != Supplied::yes) {
    cause += "; the host has no memory to spill it to";
  }
  if (pool_.checking() != nullptr) advice += "; checked mode's guards take memory too";
  pool_.fail_out_of_memory(request_, cause, advice);
}

}  // namespace forebay::detail
