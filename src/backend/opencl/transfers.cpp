#include "backend/opencl/transfers.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace forebay::detail::opencl {
namespace {

constexpr cl_bool non_blocking = CL_FALSE;

// The command is queued even if this flush fails, so the failure is left for the next event, which flushes
// too.
void start(cl_command_queue queue) {
  cl().flush.unchecked(queue);
}

// The queue is in order, but Intel's GPU driver asks only whether the wait list is empty. If so it may stage
// the transfer inside the call: an upload reads its source at once, and a download waits for the queue.
void enqueue_with_host(const auto& enqueue, cl_command_queue queue, cl_mem memory, std::size_t offset,
                       std::size_t bytes, auto* host) {
  cl_event earlier_work = nullptr;
  cl().enqueue_marker(queue, 0U, nullptr, &earlier_work);
  const Owned<cl_event> marker{earlier_work};
  enqueue(queue, memory, non_blocking, offset, bytes, host, 1U, &earlier_work, nullptr);
  start(queue);
}

}  // namespace

void Transfers::upload(cl_command_queue queue, void* to, const void* from, std::size_t bytes) {
  const Window target = window(to, bytes);
  enqueue_with_host(cl().enqueue_write, queue, target.memory, target.offset, bytes, from);
}

void Transfers::download(cl_command_queue queue, void* to, const void* from, std::size_t bytes) {
  const Window source = window(from, bytes);
  enqueue_with_host(cl().enqueue_read, queue, source.memory, source.offset, bytes, to);
}

void Transfers::copy(cl_command_queue queue, void* to, const void* from, std::size_t bytes) {
  const auto enqueue = [&](cl_mem target, std::size_t target_at, cl_mem source, std::size_t source_at) {
    cl().enqueue_copy(queue, source, target, source_at, target_at, bytes, 0U, nullptr, nullptr);
    start(queue);
  };
  const Address low = std::min(address_of(to), address_of(from));
  const Address high = std::max(address_of(to), address_of(from));
  if (align_down(high, memory_.abilities().alignment) < low + bytes) {
    // Two windows would overlap, and copying between such sub-buffers is undefined.
    const Window both = window(pointer_to(low), high + bytes - low);
    enqueue(both.memory, both.offset + (address_of(to) - low), both.memory,
            both.offset + (address_of(from) - low));
    return;
  }
  const Window target = window(to, bytes);
  const Window source = window(from, bytes);
  enqueue(target.memory, target.offset, source.memory, source.offset);
}

void Transfers::fill(cl_command_queue queue, void* to, std::uint8_t value, std::size_t bytes) {
  const Window target = window(to, bytes);
  // Drivers store a pattern at a time, and it must divide both the offset and the size.
  std::array<std::uint8_t, 16> pattern{};
  pattern.fill(value);
  const std::size_t width = std::size_t{1} << std::countr_zero(target.offset | bytes | pattern.size());
  cl().enqueue_fill(queue, target.memory, pattern.data(), width, target.offset, bytes, 0U, nullptr, nullptr);
  start(queue);
}

Transfers::Window Transfers::window(const void* start, std::size_t bytes) {
  const auto [buffer, span, whole] = memory_.locate({start, bytes});
  if (whole) return {nullptr, buffer, 0};
  const std::size_t origin = align_down(span.begin, memory_.abilities().alignment);
  Owned<cl_mem> sub_buffer = create_sub_buffer(buffer, {origin, span.end});
  cl_mem memory = sub_buffer.get();
  return {std::move(sub_buffer), memory, span.begin - origin};
}

}  // namespace forebay::detail::opencl
