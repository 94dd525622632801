#include <list>
#include <memory_resource>
#include <vector>

#include "support/fixtures.hpp"
#include "support/streams.hpp"

namespace forebay::test {
namespace {

class Adapters : public Conformance {
 protected:
  Adapters() { use_pool({.limit = 8 * mib, .memory = is_host() ? MemoryKind::device : MemoryKind::pinned}); }
};
INSTANTIATE_TEST_SUITE_P(, Adapters, testing::ValuesIn(device_targets()), target_name);

TEST_P(Adapters, PmrContainersLiveInThePoolAndGiveEverythingBack) {
  {
    MemoryResource resource{pool, stream};
    std::pmr::vector<std::uint8_t> bytes{&resource};
    for (int count = 0; count < 5000; ++count) bytes.push_back(9);
    EXPECT_EQ(pool.blocks().at(0).base, bytes.data());
    EXPECT_TRUE(holds(bytes.data(), bytes.size(), 9, stream));
  }
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_P(Adapters, AResourceHonoursAlignmentAndGivesZeroBytesAnAddress) {
  MemoryResource resource{pool};
  void* first = resource.allocate(0);
  void* second = resource.allocate(0, 8 * kib);
  EXPECT_NE(first, nullptr);
  EXPECT_NE(first, second);
  EXPECT_EQ(address(second) % (8 * kib), 0U);
  resource.deallocate(first, 0);
  resource.deallocate(second, 0, 8 * kib);
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_P(Adapters, StandardContainersRebindTheAllocatorAndKeepThePoolAlive) {
  struct alignas(4096) Aligned {
    int value;
  };
  const Allocator<int> allocator{pool, stream};
  std::list<int, Allocator<int>> numbers{{1, 2, 3}, allocator};
  std::vector<Aligned, Allocator<Aligned>> aligned(2, allocator);
  EXPECT_EQ(pool.stats().in_use_blocks, 4U);
  EXPECT_EQ(address(aligned.data()) % 4096, 0U);
  use_pool({});
  numbers.push_back(4);
  EXPECT_TRUE(forebay::find(&numbers.back()));
  EXPECT_EQ(numbers.front(), 1);
}

TEST_P(Adapters, AreEqualWhenPoolAndStreamAre) {
  EXPECT_TRUE(MemoryResource(pool, stream) == MemoryResource(pool, stream));
  EXPECT_FALSE(MemoryResource(pool, stream) == MemoryResource(pool, other));
  EXPECT_FALSE(MemoryResource(pool) == *std::pmr::new_delete_resource());
  EXPECT_TRUE(Allocator<int>(pool, stream) == Allocator<char>(pool, stream));
  EXPECT_FALSE(Allocator<int>(pool) == Allocator<int>());
  EXPECT_EQ(Allocator<int>().pool(), Device{"host"}.default_pool());
}

TEST_P(Adapters, RunningOutOfMemoryIsABadAllocWithThePoolsMessage) {
  EXPECT_THROW((void)MemoryResource{pool}.allocate(16 * mib), std::bad_alloc);
  EXPECT_THROW((void)Allocator<double>{pool}.allocate(SIZE_MAX / 4), std::bad_array_new_length);
  try {
    (void)Allocator<char>{pool}.allocate(16 * mib);
    ADD_FAILURE() << "the limit was passed";
  } catch (const std::bad_alloc& error) {
    EXPECT_TRUE(mentions(error.what(), {"16 MiB", "8 MiB"}));
  }
}

TEST_P(Adapters, AContainersMemoryOutlivesItForWorkQueuedOnItsStream) {
  Probes probes;
  {
    const Stall stall{stream};
    for (std::uint8_t value = 0; value < 3; ++value) {
      const std::vector<std::uint8_t, Allocator<std::uint8_t>> staged(1000, value, {pool, stream});
      probes.expect(staged.data(), staged.size(), value, stream);
    }
  }
  stream.synchronize();
  EXPECT_TRUE(probes.verify());
}

TEST_P(Adapters, ARefusedDeallocationWarnsAndDoesNotThrow) {
  int foreign = 0;
  testing::internal::CaptureStderr();
  Allocator<int>{pool}.deallocate(&foreign, 1);
  EXPECT_TRUE(mentions(testing::internal::GetCapturedStderr(), {"free"}));
}

TEST_P(Adapters, AnAcceleratorsOwnMemoryIsRefusedWithTheRemedy) {
  const Pool own{is_host() ? Device{"sim:1"} : device};
  EXPECT_ERROR(invalid_argument, MemoryResource{own}, "pinned");
  EXPECT_ERROR(invalid_argument, Allocator<int>{own}, "pinned");
}

}  // namespace
}  // namespace forebay::test
