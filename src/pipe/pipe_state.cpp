#include "pipe/pipe_state.hpp"

#include <forebay/pipe_layout.h>

#include <bit>

#include "backend/sim/controls.hpp"
#include "base/fail.hpp"
#include "device/device_state.hpp"
#include "device/lasting.hpp"
#include "device/work_observer.hpp"

namespace forebay::detail {
namespace {

/// With the largest capacity, the block's size still fits 64 bits.
constexpr std::size_t largest_packet = gib;

Slots slots_for(std::size_t packet_bytes, std::size_t capacity) {
  if (capacity == 0 || capacity > FOREBAY_PIPE_MAX_CAPACITY) {
    fail(ErrorCode::invalid_argument, "cannot make a pipe for {} packets: its capacity must be from 1 to {}",
         capacity, FOREBAY_PIPE_MAX_CAPACITY);
  }
  if (packet_bytes == 0 || packet_bytes > largest_packet) {
    fail(ErrorCode::invalid_argument,
         "cannot make a pipe for packets of {} bytes: they must have from 1 to {}", packet_bytes,
         largest_packet);
  }
  return {.packet_bytes = packet_bytes, .count = std::bit_ceil(capacity)};
}

void require_packets(const void* packets, std::size_t count) {
  if (packets == nullptr && count != 0) {
    fail(ErrorCode::invalid_argument, "cannot move {} packets of a pipe: their address is null", count);
  }
}

}  // namespace

PipeState::PipeState(const Pool& pool, std::size_t packet_bytes, std::size_t capacity, const Stream& stream)
    : reach_{reach_of(pool)},
      capacity_{capacity},
      slots_{slots_for(packet_bytes, capacity)},
      device_{pool.device()} {
  const std::size_t header_bytes = reach_ == Reach::kernels ? FOREBAY_PIPE_HEADER_BYTES : 0;
  block_ = pool.buffer(header_bytes + slots_.count * packet_bytes, {}, lasting(stream, "a pipe"));
  slots_.data = block_.data<std::byte>() + header_bytes;
  if (reach_ == Reach::kernels) {
    kernels_.emplace(block_.data(), slots_, capacity, stream);
    return;
  }
  if (WorkObserver* observer = work_observer()) observer->on_self_ordering(block_.data());
  threads_.emplace(capacity, reachable_slots());
  // The block's last owner may still be at work on this stream, and threads do not queue behind it.
  if (!device_.state().backend().memory(pool.memory()).abilities().cpu_written) stream.synchronize();
}

PipeState::Reach PipeState::reach_of(const Pool& pool) noexcept {
  const Abilities abilities = pool.device().abilities();
  if (pool.memory() == MemoryKind::pinned) return Reach::threads;
  if (!abilities.launch) return Reach::kernels;
  return abilities.host_accessible ? Reach::threads : Reach::launches;
}

std::size_t PipeState::fill(const void* packets, std::size_t count, const Stream& stream) {
  require_packets(packets, count);
  const auto* const first = static_cast<const std::byte*>(packets);
  if (kernels_) return kernels_->fill(first, count, stream);
  return transfer<End::write>(slots_after(stream), first, count, {});
}

std::size_t PipeState::drain(void* packets, std::size_t count, const Stream& stream) {
  require_packets(packets, count);
  auto* const first = static_cast<std::byte*>(packets);
  if (kernels_) return kernels_->drain(first, count, stream);
  return transfer<End::read>(slots_after(stream), first, count, {});
}

std::size_t PipeState::size() {
  return threads_ ? threads_->size() : kernels_->size(block_.stream());
}

void* PipeState::device_ring() const {
  if (!kernels_) {
    fail(ErrorCode::invalid_argument,
         "cannot pass a pipe in {} memory of {} to a GPU's kernel; make it from a pool of that GPU's device "
         "memory",
         block_.memory() == MemoryKind::pinned ? "pinned" : "the", device_.name());
  }
  return block_.data();
}

std::size_t PipeState::write_in_full(const std::byte* packets, std::size_t count, Timeout timeout) {
  require_packets(packets, count);
  check_call(timeout);
  std::size_t written = transfer<End::write>(slots_, packets, count, {});
  if (written == count || timeout <= Timeout{}) return written;
  const Deadline deadline{timeout};
  for (; written < count && timeout > Timeout{}; timeout = deadline.left()) {
    const std::size_t more =
        transfer<End::write>(slots_, packets + written * slots_.packet_bytes, count - written, timeout);
    if (more == 0) break;
    written += more;
  }
  return written;
}

std::size_t PipeState::read_in_full(std::byte* packets, std::size_t count, Timeout timeout) {
  require_packets(packets, count);
  check_call(timeout);
  return transfer<End::read>(slots_, packets, count, timeout);
}

Run PipeState::reserve_in_full(End end, std::size_t count, Timeout timeout) {
  check_call(timeout);
  if (count == 0 || count > capacity_) {
    fail(ErrorCode::invalid_argument,
         "cannot reserve {} packets of a pipe: ask for from 1 to its capacity, {}", count, capacity_);
  }
  return threads_->reserve(end, count, count, timeout);
}

template <End end, class Byte>
std::size_t PipeState::transfer(const Slots& slots, Byte* packets, std::size_t count,
                                Timeout timeout) noexcept {
  if (count == 0) return 0;
  const Run run = threads_->reserve(end, 1, std::min(count, capacity_), timeout);
  if (run.count == 0) return 0;
  slots.transfer<end>(run, packets, copy_bytes);
  threads_->commit(end, run);
  return run.count;
}

void PipeState::check_call(Timeout timeout) const {
  if (std::isnan(timeout.count())) {
    fail(ErrorCode::invalid_argument, "cannot wait on a pipe: the time-out is not a number; 0 only tries");
  }
  if (reach_ == Reach::kernels) {
    fail(ErrorCode::unsupported,
         "cannot write, read or reserve a pipe on {} from the host, which cannot touch that memory; use fill "
         "and drain, or make the pipe from a pool of host or pinned memory",
         device_.name());
  }
  if (reach_ == Reach::launches && !sim_is_open(block_.range())) {
    fail(ErrorCode::invalid_state,
         "cannot write, read or reserve a pipe on {} here: under sim.strict only a launch that declares the "
         "pipe's range may; outside one, use fill and drain",
         device_.name());
  }
}

Slots PipeState::slots_after(const Stream& stream) const {
  if (reach_ == Reach::launches) device_.state().require_present("fill or drain a pipe");
  stream.synchronize();
  return reachable_slots();
}

Slots PipeState::reachable_slots() const {
  Slots reachable = slots_;
  if (reach_ == Reach::launches) reachable.data = static_cast<std::byte*>(sim_data_at(slots_.data));
  return reachable;
}

}  // namespace forebay::detail
