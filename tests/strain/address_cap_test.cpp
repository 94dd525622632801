// A process under `ulimit -v`.
#include <sys/mman.h>
#include <sys/resource.h>

#include <deque>
#include <vector>

#include "process/child.hpp"
#include "strain/sampler.hpp"

namespace forebay::test {
namespace {

class AddressCap : public testing::Test {
 public:
  void SetUp() override {
    if (sanitized()) GTEST_SKIP() << "a sanitizer's shadow memory does not fit under a cap on addresses";
  }

  static void under_cap(std::size_t bytes, const std::function<void()>& body) {
    in_new_process("", [&] {
      SCOPED_TRACE("FOREBAY_TEST_SEED=" + std::to_string(first_seed()));
      const rlimit limit{bytes, bytes};
      ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
      body();
    });
  }
};

/// Holds the addresses that are left, but for less than a mebibyte.
class AddressHog {
 public:
  AddressHog() {
    for (std::size_t bytes = gib; bytes >= mib;) {
      void* const data = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (data != MAP_FAILED) {
        taken_.push_back({data, bytes});
      } else {
        bytes /= 2;
      }
    }
  }
  AddressHog(const AddressHog&) = delete;
  AddressHog& operator=(const AddressHog&) = delete;
  ~AddressHog() {
    for (const auto& [data, bytes] : taken_) munmap(data, bytes);
  }

 private:
  std::vector<std::pair<void*, std::size_t>> taken_;
};

TEST_F(AddressCap, AHundredPoolsEachServeAllFiveParts) {
  for (const char* name : {"host", "sim:0"}) {
    under_cap(4 * gib, [&] {
      Random random{first_seed()};
      const Stream stream{Device{name}};
      const Pool pinned{stream.device(), {.memory = MemoryKind::pinned}};
      std::deque<Sampler> samplers;
      while (samplers.size() < 100) samplers.emplace_back(Pool{stream.device()}, pinned, stream, random);
      for (const Sampler& each : samplers) each.expect_values();
    });
  }
}

TEST_F(AddressCap, AThousandPoolsLeaveRoomForALargeBlock) {
  under_cap(16 * gib, [] {
    std::vector<Buffer> buffers;
    while (buffers.size() < 2000) {
      const Pool pool{Device{"sim:0"}};
      for (const std::size_t bytes : small_and_large) buffers.push_back(pool.buffer(bytes));
    }
    EXPECT_EQ(Pool{Device{"sim:0"}}.buffer(4 * gib).bytes(), 4 * gib);
  });
}

TEST_F(AddressCap, APoolUsesMostOfItAndThenIsOutOfMemory) {
  for (const char* device : {"host", "sim:0"}) {
    under_cap(2 * gib, [&] {
      const Pool pool{Device{device}};
      const std::vector<void*> blocks{pool.allocate(100), pool.allocate(600 * mib), pool.allocate(600 * mib)};
      EXPECT_ERROR(out_of_memory, pool.allocate(gib), "ulimit -v");
      for (void* block : blocks) pool.free(block);
      pool.free(pool.allocate(gib));
      EXPECT_TRUE(lost_nothing(pool));
    });
  }
}

TEST_F(AddressCap, IdlePoolsOfAnyDeviceGiveTheirAddressesToOneThatNeedsThem) {
  under_cap(2 * gib, [] {
    std::vector<Pool> pools;
    for (const char* device : {"sim:0", "sim:1", "host", "sim:0"}) {
      EXPECT_EQ(pools.emplace_back(Device{device}).buffer(1200 * mib).bytes(), 1200 * mib);
    }
    for (const Pool& each : pools) EXPECT_TRUE(lost_nothing(each));
  });
}

TEST_F(AddressCap, WithNoneLeftEachPartIsOutOfMemoryAndWhatIsLiveIsUnharmed) {
  under_cap(2 * gib, [] {
    Random random{first_seed()};
    const Device device{"sim:0"};
    const Stream stream{device};
    const Pool pinned{device, {.memory = MemoryKind::pinned}};
    const Sampler earlier{Pool{device}, pinned, stream, random};
    stream.synchronize();
    const Pool pool{device};
    {
      const AddressHog hog;
      EXPECT_ERROR(out_of_memory, pool.allocate(100), "ulimit -v");
      EXPECT_ERROR(out_of_memory, pool.buffer(mib), "ulimit -v");
      EXPECT_ERROR(out_of_memory, Workspace(stream, {.device_bytes = mib, .device_pool = pool}), "ulimit -v");
      EXPECT_ERROR(out_of_memory, managed::allocate(mib, device), "ulimit -v");
      EXPECT_ERROR(out_of_memory, Pipe<int>(pool, 100), "ulimit -v");
    }
    earlier.expect_values();
    Sampler{pool, pinned, stream, random}.expect_values();
    EXPECT_TRUE(lost_nothing(pool));
  });
}

TEST_F(AddressCap, WithNoneLeftForAThreadFreedManagedMemoryStillOutlastsItsStreamsWork) {
  under_cap(2 * gib, [] {
    const Stream stream{Device{"host"}};
    auto* const data = static_cast<int*>(managed::allocate(sizeof(int), stream.device()));
    *data = 7;
    int seen = 0;
    {
      const Stall stall{stream};
      stream.call([&] { seen = *data; });
      record_use(data, stream);
      const AddressHog hog;
      managed::free(data);
    }
    stream.synchronize();
    EXPECT_EQ(seen, 7);
  });
}

}  // namespace
}  // namespace forebay::test
