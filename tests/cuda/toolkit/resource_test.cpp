#include <forebay/cuda/memory_resource.hpp>

#include "cuda/fixture.hpp"

namespace forebay::test {
namespace {

static_assert(!::cuda::has_property<CudaDeviceResource, ::cuda::mr::host_accessible>);
static_assert(std::is_nothrow_copy_constructible_v<CudaDeviceResource>);

TEST_F(Cuda, AResourceIsStreamOrderedInBothSpellings) {
  const Pool tight{device, {.limit = page}};
  const CudaDeviceResource resource{tight};
  driver::Kernel running{cuda_stream(stream)};
  void* block = resource.allocate(cuda_stream(stream), page, 256);
  kernel_writes(block, 1, page, cuda_stream(stream));
  resource.deallocate(cuda_stream(stream), block, page, 256);

  ASSERT_EQ(resource.allocate_async(page, 256, cuda_stream(other)), block);
  kernel_writes(block, 2, page, cuda_stream(other));
  let_run(other);
  running.release();
  stream.synchronize();
  EXPECT_TRUE(holds(block, page, 2, other));
  resource.deallocate_async(block, page, 256, cuda_stream(other));
  EXPECT_TRUE(lost_nothing(tight));
}

TEST_F(Cuda, ASynchronousAllocationHasNoWorkLeftOnIt) {
  const Pool tight{device, {.limit = page}};
  const CudaDeviceResource resource{tight};
  lag(stream);
  void* block = allocate_filled(tight, page, 1, stream);
  const Event written = stream.record();
  tight.free(block, stream);
  ASSERT_EQ(resource.allocate_sync(page), block);
  EXPECT_TRUE(written.done());
  resource.deallocate_sync(block, page);
  EXPECT_TRUE(lost_nothing(tight));
}

TEST_F(Cuda, AResourceWorksThroughCcclsReference) {
  CudaPinnedResource resource{device.default_pool(MemoryKind::pinned)};
#if CCCL_VERSION >= 3001000
  ::cuda::mr::resource_ref<::cuda::mr::host_accessible> reference{resource};
  void* block = reference.allocate_sync(100, 4096);
#else
  ::cuda::mr::async_resource_ref<::cuda::mr::host_accessible> reference{resource};
  void* block = reference.allocate(100, 4096);
#endif
  EXPECT_EQ(address(block) % 4096, 0U);
  EXPECT_EQ(forebay::find(block)->memory, MemoryKind::pinned);
}

TEST_F(Cuda, AResourceChecksItsPoolAndThrowsBadAlloc) {
  EXPECT_ERROR(invalid_argument, CudaPinnedResource{pool}, "memory=pinned");
  EXPECT_ERROR(invalid_argument, CudaDeviceResource{Pool{Device{"host"}}}, "host");
  EXPECT_THROW((void)CudaDeviceResource{pool}.allocate_sync(1024 * gib), std::bad_alloc);
  EXPECT_TRUE(CudaDeviceResource{pool} == CudaDeviceResource{pool});
  EXPECT_TRUE(CudaDeviceResource{pool} != CudaDeviceResource{device.default_pool()});
}

}  // namespace
}  // namespace forebay::test
