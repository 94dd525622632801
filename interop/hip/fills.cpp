// Every variant of memset, and the values that streams write and wait for.
#include <chrono>
#include <thread>

#include "allocations.hpp"
#include "transfer.hpp"

using namespace forebay;
using namespace forebay::hip;

namespace {

// A store to plain memory sends no notification, so a wait polls. At this period it costs about a hundredth
// of a core.
constexpr std::chrono::microseconds polling_period{200};

template <class Value>
void fill_values(void* to, Value value, std::size_t count, hipStream_t stream, Call call) {
  require(count <= SIZE_MAX / sizeof value, "the range runs past the end of memory");
  fill_box({to}, std::as_bytes(std::span{&value, 1}), {count * sizeof value, 1, 1}, *queue_of(stream), call);
}

void fill_volume(const hipPitchedPtr& to, int value, const hipExtent& extent, hipStream_t stream, Call call) {
  const auto byte = static_cast<std::byte>(value);
  fill_box({to.ptr, to.pitch, to.ysize}, {&byte, 1}, extent, *queue_of(stream), call);
}

/// Queues `action(word)`, where one stream's word may be another's signal.
template <class Word, class Action>
void queue_on_word(hipStream_t stream, void* pointer, const Action& action) {
  const auto queue = queue_of(stream);
  const Allocation allocation = allocation_at(pointer);
  require(address_of(pointer) % sizeof(Word) == 0 && allocation.bytes_from(pointer) >= sizeof(Word),
          "the word is not aligned, or runs past its allocation");
  const auto function = [=] { action(std::atomic_ref{*static_cast<Word*>(pointer)}); };
  require(allocation.memory != Memory::mapped, "a stream cannot wait on mapped memory", hipErrorNotSupported);
  queue->submit([&](const Stream& on) {
    allocation.memory == Memory::device ? on.launch(function, {}, {{pointer, sizeof(Word)}})
                                        : on.call(function);
  });
}

template <class Word>
void write_word(hipStream_t stream, void* pointer, Word value) {
  const Allocation allocation = allocation_at(pointer);
  if (allocation.on_host() ||
      (allocation.memory == Memory::device && allocation.gpu->device.abilities().launch)) {
    queue_on_word<Word>(stream, pointer, [value](std::atomic_ref<Word> word) { word = value; });
  } else {
    fill_values(pointer, value, 1, stream, Call::async);
  }
}

template <class Word>
bool satisfies(Word seen, Word value, unsigned comparison, Word mask) noexcept {
  switch (comparison) {
    case hipStreamWaitValueGte:
      return (seen & mask) >= value;
    case hipStreamWaitValueEq:
      return (seen & mask) == value;
    case hipStreamWaitValueAnd:
      return (seen & mask & value) != 0;
    default:
      return (~(seen | value) & mask) != 0;
  }
}

template <class Word>
void wait_for_word(hipStream_t stream, void* pointer, Word value, unsigned comparison, Word mask) {
  require(comparison <= hipStreamWaitValueNor, "unknown comparison");
  queue_on_word<Word>(stream, pointer, [=](std::atomic_ref<Word> word) {
    while (!satisfies(word.load(), value, comparison, mask)) std::this_thread::sleep_for(polling_period);
  });
}

}  // namespace

extern "C" {

hipError_t hipMemset(void* to, int value, size_t bytes) {
  return guarded([&] { fill_values(to, static_cast<std::uint8_t>(value), bytes, nullptr, Call::blocking); });
}

hipError_t hipMemset_spt(void* to, int value, size_t bytes) {
  return guarded(
      [&] { fill_values(to, static_cast<std::uint8_t>(value), bytes, hipStreamPerThread, Call::blocking); });
}

hipError_t hipMemsetAsync(void* to, int value, size_t bytes, hipStream_t stream) {
  return guarded([&] { fill_values(to, static_cast<std::uint8_t>(value), bytes, stream, Call::async); });
}

hipError_t hipMemsetD8(hipDeviceptr_t to, unsigned char value, size_t count) {
  return hipMemset(to, value, count);
}

hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t count, hipStream_t stream) {
  return hipMemsetAsync(to, value, count, stream);
}

hipError_t hipMemsetD16(hipDeviceptr_t to, unsigned short value, size_t count) {
  return guarded([&] { fill_values(to, value, count, nullptr, Call::blocking); });
}

hipError_t hipMemsetD16Async(hipDeviceptr_t to, unsigned short value, size_t count, hipStream_t stream) {
  return guarded([&] { fill_values(to, value, count, stream, Call::async); });
}

hipError_t hipMemsetD32(hipDeviceptr_t to, int value, size_t count) {
  return guarded([&] { fill_values(to, value, count, nullptr, Call::blocking); });
}

hipError_t hipMemsetD32Async(hipDeviceptr_t to, int value, size_t count, hipStream_t stream) {
  return guarded([&] { fill_values(to, value, count, stream, Call::async); });
}

hipError_t hipMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return hipMemset3D({to, pitch, width, height}, value, {width, height, 1});
}

hipError_t hipMemset2D_spt(void* to, size_t pitch, int value, size_t width, size_t height) {
  return hipMemset3D_spt({to, pitch, width, height}, value, {width, height, 1});
}

hipError_t hipMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                            hipStream_t stream) {
  return hipMemset3DAsync({to, pitch, width, height}, value, {width, height, 1}, stream);
}

hipError_t hipMemset3D(hipPitchedPtr to, int value, hipExtent extent) {
  return guarded([&] { fill_volume(to, value, extent, nullptr, Call::blocking); });
}

hipError_t hipMemset3D_spt(hipPitchedPtr to, int value, hipExtent extent) {
  return guarded([&] { fill_volume(to, value, extent, hipStreamPerThread, Call::blocking); });
}

hipError_t hipMemset3DAsync(hipPitchedPtr to, int value, hipExtent extent, hipStream_t stream) {
  return guarded([&] { fill_volume(to, value, extent, stream, Call::async); });
}

hipError_t hipMemsetAsync_spt(void* to, int value, size_t bytes, hipStream_t stream) {
  return hipMemsetAsync(to, value, bytes, or_per_thread(stream));
}

hipError_t hipMemset2DAsync_spt(void* to, size_t pitch, int value, size_t width, size_t height,
                                hipStream_t stream) {
  return hipMemset2DAsync(to, pitch, value, width, height, or_per_thread(stream));
}

hipError_t hipMemset3DAsync_spt(hipPitchedPtr to, int value, hipExtent extent, hipStream_t stream) {
  return hipMemset3DAsync(to, value, extent, or_per_thread(stream));
}

hipError_t hipStreamWriteValue32(hipStream_t stream, void* pointer, uint32_t value, unsigned /*flags*/) {
  return guarded([&] { write_word(stream, pointer, value); });
}

hipError_t hipStreamWriteValue64(hipStream_t stream, void* pointer, uint64_t value, unsigned /*flags*/) {
  return guarded([&] { write_word(stream, pointer, value); });
}

hipError_t hipStreamWaitValue32(hipStream_t stream, void* pointer, uint32_t value, unsigned comparison,
                                uint32_t mask) {
  return guarded([&] { wait_for_word(stream, pointer, value, comparison, mask); });
}

hipError_t hipStreamWaitValue64(hipStream_t stream, void* pointer, uint64_t value, unsigned comparison,
                                uint64_t mask) {
  return guarded([&] { wait_for_word(stream, pointer, value, comparison, mask); });
}

}  // extern "C"
