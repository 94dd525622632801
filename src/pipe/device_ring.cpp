#include "pipe/device_ring.hpp"

#include <forebay/pipe_layout.h>

#include <forebay/copy.hpp>

#include <algorithm>
#include <cstddef>

#include "base/fail.hpp"
#include "device/embedder.hpp"

namespace forebay::detail {
namespace {

static_assert(sizeof(forebay_pipe_header) == FOREBAY_PIPE_HEADER_BYTES);

/// The copies use memory that is gone once the caller returns, so they are waited for even after a failure.
template <class QueueCopies>
void copy_now(const Stream& stream, const QueueCopies& queue_copies) {
  // So the interruptible wait comes first, before any copy is queued.
  if (embedder().interruptible()) stream.synchronize();
  try {
    queue_copies();
    stream.synchronize();
  } catch (...) {
    succeeds([&] { stream.synchronize(); });
    throw;
  }
}

/// Once this copy is queued the packets have been transferred, so a failed wait is retried before it is
/// reported.
void publish(std::byte* to, unsigned position, const Stream& stream) {
  const forebay_pipe_end counters{
      .reserved = position, .done = position, .published = position, .unused = {}};
  copy(to, &counters, offsetof(forebay_pipe_end, unused), stream);
  if (!succeeds([&] { stream.record().synchronize(); })) stream.synchronize();
}

}  // namespace

DeviceRing::DeviceRing(void* block, const Slots& slots, std::size_t capacity, const Stream& stream)
    : block_{static_cast<std::byte*>(block)}, slots_{slots}, capacity_{capacity} {
  forebay_pipe_header header{};
  header.capacity = static_cast<unsigned>(capacity);
  header.slot_mask = static_cast<unsigned>(slots.count - 1);
  header.packet_size = static_cast<unsigned>(slots.packet_bytes);
  copy_now(stream, [&] { copy(block_, &header, sizeof header, stream); });
}

std::size_t DeviceRing::fill(const std::byte* packets, std::size_t count, const Stream& stream) {
  return transfer<End::write>(packets, count, stream);
}

std::size_t DeviceRing::drain(std::byte* packets, std::size_t count, const Stream& stream) {
  return transfer<End::read>(packets, count, stream);
}

std::size_t DeviceRing::size(const Stream& stream) const {
  const forebay_pipe_header header = fetch_header(stream);
  const unsigned held = header.write.published - header.read.reserved;
  // Running kernels can make the two counters disagree.
  return held <= capacity_ ? held : 0;
}

bool DeviceRing::finished(const Stream& stream) {
  if (!closed()) return false;
  {
    // A fill that found the pipe open holds this until its packets are in.
    const std::scoped_lock lock{transfers_};
  }
  return size(stream) == 0;
}

template <End end, class Byte>
std::size_t DeviceRing::transfer(Byte* packets, std::size_t count, const Stream& stream) {
  constexpr bool writes = end == End::write;
  stream.synchronize();
  const std::scoped_lock lock{transfers_};
  if (writes && closed()) return 0;
  const forebay_pipe_header header = fetch_header(stream);
  const forebay_pipe_end& own = writes ? header.write : header.read;
  const unsigned limit = writes ? header.read.published + header.capacity : header.write.published;
  if (own.reserved != own.published || header.capacity != capacity_ || limit - own.reserved > capacity_) {
    fail(ErrorCode::invalid_state,
         "cannot {} a pipe: a kernel is still {} it, has left a reservation uncommitted or has overwritten "
         "its header; make this stream wait for that kernel, and commit each reservation once",
         writes ? "fill" : "drain", writes ? "writing" : "reading");
  }
  const Run run{own.reserved, std::min<std::size_t>(count, limit - own.reserved)};
  if (run.count == 0) return 0;
  copy_now(stream, [&] {
    slots_.transfer<end>(
        run, packets, [&](void* to, const void* from, std::size_t bytes) { copy(to, from, bytes, stream); });
  });
  publish(block_ + (writes ? offsetof(forebay_pipe_header, write) : offsetof(forebay_pipe_header, read)),
          static_cast<unsigned>(run.start + run.count), stream);
  return run.count;
}

forebay_pipe_header DeviceRing::fetch_header(const Stream& stream) const {
  forebay_pipe_header header{};
  copy_now(stream, [&] { copy(&header, block_, sizeof header, stream); });
  return header;
}

}  // namespace forebay::detail
