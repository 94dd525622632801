#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "strain/sampler.hpp"
#include "support/streams.hpp"

namespace forebay::test {
namespace {

class Scale : public testing::Test {
 public:
  void TearDown() override {
    device.synchronize();
    EXPECT_TRUE(lost_nothing(pool));
    EXPECT_TRUE(lost_nothing(pinned));
    EXPECT_EQ(device.memory_info().free_bytes, device.memory_info().total_bytes);
  }

  testing::ScopedTrace seed{__FILE__, __LINE__, "FOREBAY_TEST_SEED=" + std::to_string(first_seed())};
  Random random{first_seed()};
  Device device = sim::add_device({.memory = 16 * gib});
  Stream stream{device};
  Pool pool{device};
  Pool pinned{device, {.memory = MemoryKind::pinned}};
};

TEST_F(Scale, AThousandPoolsEachServeAllFiveParts) {
  std::vector<Pool> pools;
  std::deque<Sampler> samplers;
  while (pools.size() < 1000) samplers.emplace_back(pools.emplace_back(device), pinned, stream, random);
  for (const Sampler& each : samplers) each.expect_values();
  samplers.clear();
  for (const Pool& each : pools) EXPECT_TRUE(lost_nothing(each));
}

TEST_F(Scale, AThousandPoolsTakeTurnsOnADeviceThatHoldsAFew) {
  const Device small = sim::add_device({.memory = 8 * page});
  const Stream on_small{small};
  std::vector<Pool> pools;
  while (pools.size() < 1000) {
    const Buffer buffer = pools.emplace_back(small).buffer(random.size(16), "turn", on_small);
    const auto value = static_cast<std::uint8_t>(pools.size());
    fill(buffer.data<char>(), value, buffer.bytes(), on_small);
    ASSERT_TRUE(holds(buffer.data(), buffer.bytes(), value, on_small));
  }
  pools.clear();
  EXPECT_EQ(small.memory_info().free_bytes, 8 * page);
}

TEST_F(Scale, AThousandStreamsEachHaveWorkOfAllFivePartsQueued) {
  std::deque<Sampler> samplers;
  while (samplers.size() < 1000) {
    const Stream own{device};
    // Frees on such a stream wait for events.
    if (random.one_in(2)) (void)own.native_handle();
    samplers.emplace_back(pool, pinned, own, random);
  }
  for (const Sampler& each : samplers) each.expect_values();
}

TEST_F(Scale, CollectingGivesBackTheRecordsOfAThousandStreamsPendingFrees) {
  std::deque<Lane> lanes;
  while (lanes.size() < 1000) {
    const Stream own = lanes.emplace_back(device, Lane::Kind::handle_taken).stream();
    for (int count = 0; count < 8; ++count) pool.free(pool.allocate(random.size(10), own), own);
  }
  pool.collect();
  EXPECT_LT(pool.stats().metadata_bytes, lanes.size() * 256);
}

TEST_F(Scale, AMillionLiveBlocksAndBuffersAreApartAndAreFound) {
  constexpr std::size_t million = 1'000'000;
  struct Held {
    void* data;
    std::size_t bytes;
    Buffer buffer;
  };
  std::vector<Held> held(million);
  for (Held& each : held) {
    each.bytes = random.one_in(100) ? 32 * kib + random.size(12) : random.size(8);
    if (random.one_in(4)) each.buffer = pool.buffer(each.bytes, "held", stream);
    each.data = each.buffer ? each.buffer.data() : pool.allocate(each.bytes, stream);
  }
  const std::vector<BlockInfo> listed = pool.blocks();
  ASSERT_EQ(listed.size(), million);
  EXPECT_EQ(pool.stats().in_use_blocks, million);
  for (const BlockInfo* each = listed.data(); each != &listed.back(); ++each) {
    if (address(each->base) + each->bytes > address(each[1].base)) FAIL() << each->base << " overlaps";
  }
  for (int probe = 0; probe < 10'000; ++probe) {
    const Held& each = random.pick(held);
    const void* const inside = offset(each.data, random.below(each.bytes));
    const std::optional<BlockInfo> found = forebay::find(inside);
    ASSERT_TRUE(found && found->base == each.data && found->bytes == each.bytes);
    ASSERT_TRUE(Buffer::find(inside) == each.buffer);
  }
  Sampler{pool, pinned, stream, random}.expect_values();
  // A prime stride visits each once, far from the last.
  for (std::size_t index = 0; index < million; ++index) {
    Held& each = held[index * 7919 % million];
    each.buffer ? each.buffer.reset() : pool.free(each.data, stream);
  }
}

TEST_F(Scale, ThreadsThatComeAndGoFinishEachOthersWorkAndThePoolDoesNotGrow) {
  constexpr std::size_t threads = 8;
  std::mutex mutex;
  std::unique_ptr<Sampler> left_behind;
  std::uint64_t generation = first_seed();
  const auto come_and_go = [&](int generations) {
    for (int count = 0; count < generations; ++count, ++generation) {
      on_threads(threads, [&](std::size_t index) {
        Random own{generation * threads + index};
        auto sampler = std::make_unique<Sampler>(pool, pinned, Stream{device}, own);
        std::unique_lock guard{mutex};
        sampler.swap(left_behind);
        guard.unlock();
        if (sampler) sampler->expect_values();
      });
    }
    return pool.stats();
  };
  const PoolStats warm = come_and_go(25);
  const PoolStats later = come_and_go(100);
  left_behind->expect_values();
  // A cache left behind by each thread would cost far more.
  EXPECT_LE(later.reserved_bytes, warm.reserved_bytes + 2 * page);
  EXPECT_LE(later.metadata_bytes, warm.metadata_bytes + 256 * kib);
}

}  // namespace
}  // namespace forebay::test
