#include <cstring>
#include <fstream>
#include <string>
#include <vector>

#include "process/child.hpp"

namespace forebay::test {
namespace {

// Through the C library, so that AddressSanitizer sees it even when it is only preloaded.
void touch(void* pointer) {
  const volatile std::size_t bytes = 1;
  std::memset(pointer, 1, bytes);
}

class Poisoning : public testing::Test {
 public:
  void SetUp() override {
    if (!under_address_sanitizer()) GTEST_SKIP() << "this needs AddressSanitizer";
    for (const char* device : {"host", "sim:0"}) {
      for (const char* options : {"strategy=heap", "strategy=exact", "memory=pinned"}) {
        pools.emplace_back(Device{device}, PoolOptions::parse(options));
      }
    }
  }

  static bool poisoned(const void* block, std::size_t at) {
    return __asan_address_is_poisoned(offset(block, at)) != 0;
  }

  std::vector<Pool> pools;
};

TEST_F(Poisoning, OnlyTheRequestedBytesOfFreshMemoryMayBeTouched) {
  for (const Pool& pool : pools) {
    for (const std::size_t bytes : {std::size_t{1001}, 300 * kib + 1}) {
      void* block = pool.allocate(bytes);
      EXPECT_FALSE(poisoned(block, 0));
      EXPECT_FALSE(poisoned(block, bytes - 1));
      EXPECT_TRUE(poisoned(block, bytes));
      EXPECT_TRUE(poisoned(block, round_up(bytes, pool.step()) - 1));
      if (pool.stats().reserved_bytes >= page) {
        EXPECT_TRUE(poisoned(block, bytes + 4 * kib));
      }
    }
  }
}

TEST_F(Poisoning, AFreedBlockIsPoisonedOnceItsStreamsWorkIsDoneAndNotBefore) {
  for (const Pool& pool : pools) {
    const Stream stream{pool.device()};
    for (const std::size_t bytes : small_and_large) {
      void* block = pool.allocate(bytes, stream);
      {
        const Stall stall{stream};
        stream.launch([=] { touch(block); }, {}, {{block, bytes}});
        pool.free(block, stream);
        EXPECT_FALSE(poisoned(block, 0));
      }
      stream.synchronize();
      EXPECT_TRUE(poisoned(block, 0));
      EXPECT_TRUE(poisoned(block, bytes - 1));
    }
  }
}

TEST_F(Poisoning, ABlockReusedOnABusyStreamStaysUsableWhenTheEarlierFreeCompletes) {
  for (const Pool& pool : pools) {
    const Stream stream{pool.device()};
    for (const std::size_t bytes : small_and_large) {
      Stall stall{stream};
      pool.free(allocate_filled(pool, bytes, 1, stream), stream);
      void* block = allocate_filled(pool, bytes - 20, 2, stream);
      stall.release();
      EXPECT_TRUE(holds(block, bytes - 20, 2, stream));
      EXPECT_FALSE(poisoned(block, 0));
    }
  }
}

TEST_F(Poisoning, AUseAfterAFreeIsReported) {
  expect_fault("", [&] {
    void* block = pools[0].allocate(1000);
    pools[0].free(block);
    touch(block);
  });
}

std::size_t kernel_mappings(std::string_view of_file = "") {
  std::ifstream maps{"/proc/self/maps"};
  std::size_t count = 0;
  for (std::string line; std::getline(maps, line);) count += line.find(of_file) != std::string::npos ? 1 : 0;
  return count;
}

TEST(LeakSanitizer, ReportsNoneOfAPoolsRecordsWhileSmallBlocksAreLiveAtExit) {
  if (!under_address_sanitizer()) GTEST_SKIP() << "this needs AddressSanitizer";
  in_new_process("", [] {
    for (int block = 0; block < 1000; ++block)
      EXPECT_NE(Device{"host"}.default_pool().allocate(4 * kib), nullptr);
  });
}

TEST(WithoutPoisoning, NeitherAPoolNorAWorkspaceMarksItsMemory) {
  if (!under_address_sanitizer()) GTEST_SKIP() << "this needs AddressSanitizer";
  in_new_process("asan.poison=off", [] {
    const Pool pool{Device{"host"}};
    EXPECT_FALSE(Poisoning::poisoned(pool.allocate(1001), 1001));
    const Workspace scratch{Stream{Device{"sim:0"}}, {.host_bytes = 4 * kib}};
    EXPECT_FALSE(Poisoning::poisoned(scratch.allocate_host(8), 8));
  });
}

TEST(Drivers, NoneIsOpenedForTheHostOrASimulatedDevice) {
  in_new_process("", [] {
    for (const char* name : {"host", "sim:0"}) {
      const Stream stream{Device{name}};
      EXPECT_TRUE(holds(allocate_filled(stream.device().default_pool(), 100, 1, stream), 100, 1, stream));
    }
    EXPECT_GT(kernel_mappings("/libforebay.so"), 0U);
    EXPECT_EQ(kernel_mappings("/libcuda.so") + kernel_mappings("/libOpenCL.so"), 0U);
  });
}

TEST(AddressSpace, MovingPagesAgainAndAgainDoesNotUseUpTheKernelsMappings) {
  constexpr std::size_t pages = 128;
  for (const char* device : {"host", "sim:0"}) {
    const Pool pool{Device{device}, {.limit = pages * page}};
    const std::size_t before = kernel_mappings();
    for (int round = 0; round < 12; ++round) {
      std::vector<void*> blocks(pages);
      for (void*& block : blocks) block = pool.allocate(page);
      for (std::size_t index = 0; index < pages; index += 2) pool.free(blocks[index]);
      pool.free(pool.allocate(pages / 2 * page));
      for (std::size_t index = 1; index < pages; index += 2) pool.free(blocks[index]);
    }
    EXPECT_LE(kernel_mappings(), before + 2 * pages + 32) << device;
    EXPECT_TRUE(lost_nothing(pool));
  }
}

}  // namespace
}  // namespace forebay::test
