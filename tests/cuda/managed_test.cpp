#include "support/managed.hpp"
#include "cuda/fixture.hpp"

namespace forebay::test {
namespace {

using managed::Advice;
using Hints = std::vector<driver::Hint>;

TEST_F(Cuda, ManagedAdviceAndPrefetchReachTheDriverInWholePages) {
  const Managed memory{3 * small_page, device};
  const CUdeviceptr second_page = address(memory.page(1));
  managed::advise(memory.page(1) + 5, 1, Advice::set_preferred_location, Device{"cuda:1"});
  managed::advise(memory.page(1), 1, Advice::set_accessed_by, Device{"host"});
  managed::advise(memory.page(1), 1, Advice::set_coarse_grain);
  managed::prefetch(memory.page(2) - 1, 2, device, stream);
  managed::prefetch(memory.page(1), 1, Device{"host"}, Device{"host"}.default_stream());
  stream.synchronize();
  EXPECT_EQ(driver::take_hints(),
            (Hints{{CU_MEM_ADVISE_SET_PREFERRED_LOCATION, second_page, small_page, 1},
                   {CU_MEM_ADVISE_SET_ACCESSED_BY, second_page, small_page, CU_DEVICE_CPU},
                   {driver::Hint::prefetch, second_page, 2 * small_page, 0},
                   {driver::Hint::prefetch, second_page, small_page, CU_DEVICE_CPU}}));
  EXPECT_ERROR(invalid_argument, managed::prefetch(memory.data, 1, Device{"sim:0"}), "own back end");
  EXPECT_ERROR(unsupported, managed::set_limit(device, mib));
}

TEST_F(Cuda, ManagedAdviceThatTheDriverRefusesIsNotRecorded) {
  const Managed memory{1, device};
  driver::fail_call("cuMemAdvise", CUDA_ERROR_INVALID_VALUE);
  EXPECT_ERROR(driver, managed::advise(memory.data, 1, Advice::set_read_mostly), "cuMemAdvise");
  EXPECT_FALSE(managed::attributes(memory.data, 1).read_mostly);
  driver::fail_call("cuMemAllocManaged", CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_ERROR(out_of_memory, managed::allocate(1, device));
}

TEST_F(Cuda, ManagedMemoryBeyondTheDeviceGoesBackOnceItsKernelsEnd) {
  void* data = managed::allocate(2 * device.memory_info().free_bytes, device);
  auto* const native = static_cast<CUstream>(stream.native_handle());
  driver::Kernel running{native};
  {
    const managed::Scope scope{data, mib, Access::write, stream};
    EXPECT_EQ(scope.data(), data);
    kernel_writes(data, 1, mib, native);
  }
  managed::free(data);
  EXPECT_EQ(driver::managed_allocations(), 1U);
  running.release();
  EXPECT_TRUE(eventually([] { return driver::managed_allocations() == 0; }));
}

TEST(CudaManaged, WithoutConcurrentAccessHintsAreKeptBackAndAnswersAreTheSame) {
  driver::settings().concurrent_managed_access = false;
  const Device device{"cuda:0"};
  const Managed memory{1024, device, {.attach = managed::Attach::host}};
  EXPECT_FALSE(managed::support(device).concurrent_access);
  managed::advise(memory.data, 1, Advice::set_preferred_location, device);
  managed::prefetch(memory.data, 1, device);
  EXPECT_EQ(managed::attributes(memory.data, 1).preferred_location, device);
  EXPECT_EQ(driver::take_hints(), Hints{});
}

TEST(CudaManaged, ADeviceWithoutItSaysSo) {
  driver::settings().managed_memory = false;
  const Device device{"cuda:0"};
  EXPECT_FALSE(managed::support(device).available || managed::support(device).migrates);
  EXPECT_ERROR(unsupported, managed::allocate(1, device), "no managed memory");
}

}  // namespace
}  // namespace forebay::test
