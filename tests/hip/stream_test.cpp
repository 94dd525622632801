#include <atomic>
#include <thread>

#include "hip/fixture.hpp"

namespace forebay::hip {
namespace {

using Streams = HipTest;
using Runtime = HipTest;

hipEvent_t new_event(unsigned flags = hipEventDefault) {
  hipEvent_t event = nullptr;
  EXPECT_OK(hipEventCreateWithFlags(&event, flags));
  return event;
}

/// Queues a fill with 1 behind a gate and then a fill with 2, and gives the value that lasts.
int last_written(hipStream_t first, hipStream_t second, bool second_can_finish, bool destroy_first = false) {
  std::uint8_t* block = device_bytes(1);
  Gate gate{first};
  EXPECT_OK(hipMemsetAsync(block, 1, 1, first));
  if (destroy_first) EXPECT_OK(hipStreamDestroy(first));
  EXPECT_OK(hipMemsetAsync(block, 2, 1, second));
  if (second_can_finish) {
    EXPECT_OK(hipStreamSynchronize(second));
  } else {
    EXPECT_HIP(hipStreamQuery(second), hipErrorNotReady);
  }
  gate.open();
  EXPECT_OK(hipDeviceSynchronize());
  const int value = read_back(block, 1)[0];
  EXPECT_OK(hipFree(block));
  return value;
}

TEST_F(Streams, TheNullStreamAndBlockingStreamsWaitForEachOther) {
  EXPECT_EQ(last_written(nullptr, new_stream(), false), 2);
  EXPECT_EQ(last_written(new_stream(), nullptr, false), 2);
  EXPECT_EQ(last_written(hipStreamPerThread, nullptr, false), 2);
  EXPECT_EQ(last_written(new_stream(), nullptr, false, true), 2);
}

TEST_F(Runtime, OtherStreamsDoNotWaitForEachOther) {
  EXPECT_EQ(last_written(new_stream(), new_stream(), true), 1);
  EXPECT_EQ(last_written(nullptr, new_stream(hipStreamNonBlocking), true), 1);
  EXPECT_EQ(last_written(new_stream(hipStreamNonBlocking), nullptr, true), 1);
}

TEST_F(Streams, AnEventOrdersAnotherDevicesStreamAndKeepsTime) {
  hipStream_t first = new_stream();
  hipEvent_t start = new_event();
  hipEvent_t stop = new_event();
  float milliseconds = -1;
  EXPECT_OK(hipEventQuery(start));
  EXPECT_HIP(hipEventElapsedTime(&milliseconds, start, stop), hipErrorInvalidHandle);
  EXPECT_OK(hipEventRecord(start, first));
  Gate gate{first};
  EXPECT_OK(hipEventRecord(stop, first));
  EXPECT_OK(hipSetDevice(1));
  hipStream_t second = new_stream();
  EXPECT_HIP(hipEventRecord(stop, second), hipErrorInvalidHandle);
  EXPECT_OK(hipStreamWaitEvent(second, stop, 0));
  EXPECT_HIP(hipStreamQuery(second), hipErrorNotReady);
  EXPECT_HIP(hipEventElapsedTime(&milliseconds, start, stop), hipErrorNotReady);
  gate.open();
  EXPECT_OK(hipStreamSynchronize(second));
  EXPECT_OK(hipEventElapsedTime(&milliseconds, start, stop));
  EXPECT_GE(milliseconds, 0);
  EXPECT_OK(hipEventDestroy(stop));
  EXPECT_HIP(hipEventQuery(stop), hipErrorContextIsDestroyed);
}

TEST_F(Streams, ACopyOfPinnedMemoryIsAsynchronousAndOfPageableMemoryIsNot) {
  std::uint8_t* block = device_bytes(1);
  std::uint8_t* pinned = nullptr;
  EXPECT_OK(hipHostMalloc(&pinned, 1));
  hipStream_t stream = new_stream();
  Gate gate{stream};
  EXPECT_OK(hipMemcpyAsync(block, pinned, 1, hipMemcpyHostToDevice, stream));
  *pinned = 8;
  gate.open();
  std::uint8_t pageable = 0;
  EXPECT_OK(hipMemcpyAsync(&pageable, block, 1, hipMemcpyDeviceToHost, stream));
  EXPECT_EQ(pageable, 8);
  EXPECT_OK(hipHostFree(pinned));
  EXPECT_OK(hipFree(block));
}

TEST_F(Streams, ABlockingCallWithinOneDeviceReturnsAtOnceAndOtherDevicesStillSeeIt) {
  std::uint8_t* block = device_bytes(2);
  Gate gate{nullptr};
  EXPECT_OK(hipMemset(block, 6, 1));
  EXPECT_OK(hipMemcpyDtoD(block + 1, block, 1));
  gate.open();
  EXPECT_OK(hipSetDevice(1));
  EXPECT_EQ(read_back(block, 2), Bytes(2, 6));
  EXPECT_OK(hipFree(block));
}

TEST_F(Runtime, AStreamWaitsForAValueThatAnotherWrites) {
  void* word = device_bytes(8);
  hipStream_t waiting = new_stream();
  hipStream_t writing = new_stream();
  EXPECT_OK(hipMemset(word, 0, 8));
  EXPECT_OK(hipStreamWaitValue64(waiting, word, 5, hipStreamWaitValueGte));
  EXPECT_OK(hipStreamWriteValue64(writing, word, 4, 0));
  EXPECT_OK(hipStreamSynchronize(writing));
  EXPECT_HIP(hipStreamQuery(waiting), hipErrorNotReady);
  EXPECT_OK(hipStreamWriteValue64(writing, word, 5, 0));
  EXPECT_OK(hipStreamSynchronize(waiting));
  EXPECT_OK(hipFree(word));
}

TEST_F(Runtime, AHostFunctionCannotWaitAndLosesNothingByTrying) {
  struct Attempt {
    void* block = device_bytes(1);
    hipError_t status = hipSuccess;
  } attempt;
  const auto free_it = [](hipStream_t, hipError_t, void* data) {
    auto& inside = *static_cast<Attempt*>(data);
    inside.status = hipFree(inside.block);
  };
  EXPECT_OK(hipStreamAddCallback(nullptr, free_it, &attempt, 0));
  EXPECT_OK(hipDeviceSynchronize());
  EXPECT_HIP(attempt.status, hipErrorIllegalState);
  EXPECT_OK(hipFree(attempt.block));
}

TEST_F(Runtime, ThreadsHaveTheirOwnDeviceErrorAndDefaultStream) {
  EXPECT_HIP(hipSetDevice(3), hipErrorInvalidDevice);
  std::vector<std::jthread> threads;
  for (std::uint8_t id = 0; id < 4; ++id) {
    threads.emplace_back([id] {
      EXPECT_OK(hipSetDevice(id % 2));
      for (int round = 0; round < 30; ++round) {
        void* block = nullptr;
        EXPECT_OK(hipMallocAsync(&block, page, hipStreamPerThread));
        EXPECT_OK(hipMemsetAsync(block, id, page, hipStreamPerThread));
        EXPECT_EQ(read_back(block, page), Bytes(page, id));
        EXPECT_OK(hipFreeAsync(block, hipStreamPerThread));
        EXPECT_OK(hipStreamSynchronize(hipStreamPerThread));
      }
      EXPECT_OK(hipGetLastError());
    });
  }
  threads.clear();
  EXPECT_HIP(hipPeekAtLastError(), hipErrorInvalidDevice);
  EXPECT_HIP(hipGetLastError(), hipErrorInvalidDevice);
  EXPECT_OK(hipGetLastError());
}

TEST_F(Runtime, DevicesDescribeWhatTheyAre) {
  int count = 0;
  EXPECT_OK(hipGetDeviceCount(&count));
  EXPECT_EQ(count, 3);
  hipDeviceProp_t properties{};
  EXPECT_OK(hipGetDeviceProperties(&properties, 2));
  EXPECT_TRUE(std::string{properties.name}.starts_with("Forebay sim:2"));
  EXPECT_EQ(properties.totalGlobalMem, Device{"sim:2"}.memory_info().total_bytes);
  EXPECT_EQ(device_attribute(hipDeviceAttributeImageSupport), 0);
  EXPECT_EQ(device_attribute(hipDeviceAttributeMemoryPoolsSupported), 1);
  EXPECT_INVALID(hipDeviceGetAttribute(&count, hipDeviceAttributeVendorSpecificBegin, 0));

  EXPECT_HIP(hipDeviceDisablePeerAccess(1), hipErrorPeerAccessNotEnabled);
  EXPECT_OK(hipDeviceEnablePeerAccess(1, 0));
  EXPECT_HIP(hipDeviceEnablePeerAccess(1, 0), hipErrorPeerAccessAlreadyEnabled);
  EXPECT_HIP(hipDeviceEnablePeerAccess(0, 0), hipErrorInvalidDevice);
}

}  // namespace
}  // namespace forebay::hip
