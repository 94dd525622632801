#include "backend/cuda/copies.hpp"

#include <algorithm>
#include <cstring>

#include "base/fail.hpp"

namespace forebay::detail::cuda {
namespace {

// Copying this much takes several times as long as a host function's round trip.
constexpr std::size_t stage_bytes = 4 * mib;

enum class Place : std::uint8_t { device, pinned, pageable };

Place place_of(Current& current, const Operand& operand) {
  if (operand.owner != nullptr) {
    if (operand.owner->family() != "cuda") return Place::pageable;
    return operand.memory == MemoryKind::device ? Place::device : Place::pinned;
  }
  // Another library may have allocated it from the driver.
  const unsigned type = current.memory_type(device_pointer(operand.address));
  if (type == 0) return Place::pageable;
  return type == CU_MEMORYTYPE_HOST ? Place::pinned : Place::device;
}

void driver_copy(Current& current, CUstream stream, void* to, const void* from, std::size_t bytes) {
  current.call(&Driver::copy, device_pointer(to), device_pointer(from), bytes, stream);
}

std::function<void()> host_copy(void* to, const void* from, std::size_t bytes) {
  return [=] { std::memcpy(to, from, bytes); };
}

}  // namespace

void Copies::copy(CUstream stream, const Operand& to, const Operand& from, std::size_t bytes) {
  Current current{context_};
  const Capture capture = current.prepare(stream);
  const Place target = place_of(current, to);
  const Place source = place_of(current, from);
  if (target != Place::device && source != Place::device) {
    host_calls_.call(current, stream, capture, host_copy(to.address, from.address, bytes));
    return;
  }
  const bool pageable = target == Place::pageable || source == Place::pageable;
  if (pageable && capture.active()) {
    fail(ErrorCode::invalid_state,
         "{}: a copy between the device and ordinary host memory cannot be captured; use a pinned pool",
         context_.name());
  }
  // On an idle stream the copy is due now, and the driver's staging is faster than ours.
  if (!pageable || current.call_unless(CUDA_ERROR_NOT_READY, &Driver::stream_query, stream)) {
    driver_copy(current, stream, to.address, from.address, bytes);
    return;
  }
  copy_staged(current, stream,
              {static_cast<std::byte*>(to.address), static_cast<const std::byte*>(from.address), bytes,
               target == Place::device});
}

void Copies::fill(CUstream stream, const Operand& to, std::uint8_t value, std::size_t bytes) {
  Current current{context_};
  const Capture capture = current.prepare(stream);
  if (place_of(current, to) == Place::device) {
    current.call(&Driver::fill, device_pointer(to.address), value, bytes, stream);
  } else {
    host_calls_.call(current, stream, capture, [=, at = to.address] { std::memset(at, value, bytes); });
  }
}

void Copies::copy_staged(Current& current, CUstream stream, const Transfer& transfer) {
  unsigned long long stream_id = 0;
  current.call(&Driver::stream_id, stream, &stream_id);
  std::list<Stage> stage = take_stage(stream_id);
  try {
    for (std::size_t done = 0; done < transfer.bytes; done += stage_bytes) {
      const std::size_t bytes = std::min(stage_bytes, transfer.bytes - done);
      queue_piece(current, stream, {transfer.to + done, transfer.from + done, bytes, transfer.to_device},
                  stage.front().memory);
    }
  } catch (...) {
    // The caller may free both sides of a copy that failed, so the pieces already queued must finish first.
    succeeds([&] { current.call(&Driver::stream_synchronize, stream); });
    give_back(stage, stream);
    throw;
  }
  give_back(stage, stream);
}

void Copies::queue_piece(Current& current, CUstream stream, const Transfer& piece, std::byte* stage) {
  if (piece.to_device) {
    host_calls_.call(current, stream, {}, host_copy(stage, piece.from, piece.bytes));
    driver_copy(current, stream, piece.to, stage, piece.bytes);
  } else {
    driver_copy(current, stream, stage, piece.from, piece.bytes);
    host_calls_.call(current, stream, {}, host_copy(piece.to, stage, piece.bytes));
  }
}

std::list<Copies::Stage> Copies::take_stage(std::uint64_t stream_id) {
  std::list<Stage> taken;
  {
    const std::scoped_lock lock{mutex_};
    const auto usable = std::find_if(stages_.begin(), stages_.end(), [stream_id](const Stage& stage) {
      return stage.stream_id == stream_id || (stage.last_use && stage.last_use->done());
    });
    if (usable != stages_.end()) taken.splice(taken.end(), stages_, usable);
  }
  if (taken.empty()) {
    std::byte*& memory = taken.emplace_back().memory;
    memory = static_cast<std::byte*>(pinned_.allocate(stage_bytes, cache_line_bytes));
    if (memory == nullptr) {
      fail(ErrorCode::out_of_memory,
           "{}: a copy of ordinary host memory needs {} MiB of pinned memory to pass through, and the driver "
           "has none; collect the pinned pools",
           context_.name(), stage_bytes / mib);
    }
  }
  taken.front().stream_id = stream_id;
  return taken;
}

// If no event can be recorded, only the same stream may reuse the staging buffer.
void Copies::give_back(std::list<Stage>& stage, CUstream stream) noexcept {
  stage.front().last_use = nullptr;
  succeeds([&] { stage.front().last_use = events_.record(stream); });
  const std::scoped_lock lock{mutex_};
  stages_.splice(stages_.begin(), stage);
}

}  // namespace forebay::detail::cuda
