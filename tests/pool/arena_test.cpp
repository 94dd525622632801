#include "pool/arena.hpp"

#include <gtest/gtest.h>

#include <map>
#include <vector>

#include "backend/backend.hpp"
#include "support/random.hpp"

namespace forebay::detail {
namespace {

constexpr Address origin = gib;
constexpr std::size_t usual_alignment = 256;
constexpr StreamListId first = 1;
constexpr StreamListId second = 2;

class ArenaTest : public testing::Test {
 protected:
  /// One region, with pages behind its first `mapped` bytes.
  void lay_out(std::size_t mapped) {
    Block* const whole = arena.add_region(origin, 4 * gib);
    arena.release_as_hole(whole);
    arena.release(arena.cut(whole, {origin, origin + mapped}), {});
  }

  Block* take(std::size_t bytes, StreamListId stream_list = ready_list) {
    return arena.take({bytes, usual_alignment, stream_list});
  }

  std::vector<Block*> fill_with(std::initializer_list<std::size_t> sizes) {
    std::size_t total = 0;
    for (const std::size_t each : sizes) total += each;
    lay_out(total);
    std::vector<Block*> blocks;
    for (const std::size_t each : sizes) blocks.push_back(take(each));
    return blocks;
  }

  Arena arena{Arena::Rules{}};
};

TEST_F(ArenaTest, AStreamThatSparesReadyMemoryTakesItsOwnLargerGapFirst) {
  const auto blocks = fill_with({4 * mib, mib, 2 * mib, mib});
  arena.release(blocks[0], {first, 1});
  arena.release(blocks[2], {});
  EXPECT_EQ(take(mib, first)->address, origin + 5 * mib);
  arena.spare_ready(true);
  EXPECT_EQ(take(mib, first)->address, origin);
  EXPECT_EQ(take(mib, second)->address, origin + 6 * mib);
}

TEST_F(ArenaTest, TakesTheSmallestGapThatFits) {
  const auto blocks = fill_with({4 * mib, mib, 2 * mib, mib, 3 * mib, mib});
  for (const std::size_t index : {0, 2, 4}) arena.release(blocks[index], {});
  EXPECT_EQ(take(2 * mib + 256)->address, origin + 8 * mib);
  EXPECT_EQ(take(mib)->address, origin + 5 * mib);
  EXPECT_EQ(take(4 * mib + 256), nullptr);
}

TEST_F(ArenaTest, APendingBlockServesOnlyItsOwnStreamUntilItIsDrained) {
  const auto blocks = fill_with({mib, mib});
  arena.release(blocks[0], {first, 5});
  EXPECT_FALSE(arena.can_take({mib, usual_alignment, second}));
  EXPECT_TRUE(arena.can_take({mib, usual_alignment, first}));

  const auto ready = [&](Block* block) { arena.release(block, {}); };
  arena.drain(first, 4, ready);
  EXPECT_FALSE(arena.can_take({mib, usual_alignment, second}));
  arena.drain(first, 5, ready);
  EXPECT_TRUE(arena.can_take({mib, usual_alignment, second}));
}

TEST_F(ArenaTest, ASmallPendingFreeLeavesALargeReadyNeighbourReady) {
  const auto blocks = fill_with({64 * kib, gib - 64 * kib});
  arena.release(blocks[1], {});
  arena.release(blocks[0], {.stream_list = first, .sequence = 1, .absorbs_ready = true});
  EXPECT_EQ(arena.free_bytes(first), 64 * kib);
  EXPECT_FALSE(arena.can_take({gib, usual_alignment, second}));
  EXPECT_EQ(take(gib, first)->address, origin) << "its own lane can use both together";
}

TEST_F(ArenaTest, GrowthExtendsTheFreeEndAndAddsOnlyWhatIsMissing) {
  const auto blocks = fill_with({mib, 3 * mib});
  arena.release(blocks[1], {});
  const Span fresh = arena.plan_growth({8 * mib, usual_alignment, ready_list}).value().fresh;
  EXPECT_EQ(fresh.begin, origin + 4 * mib);
  EXPECT_EQ(fresh.bytes(), 6 * mib);
  EXPECT_FALSE(arena.plan_growth({4 * gib, usual_alignment, ready_list}));
}

TEST_F(ArenaTest, OnlyADeepSearchLooksPastManyGapsThatAreTooSmall) {
  constexpr std::size_t wanted = 65 * kib;
  lay_out(16 * mib);
  std::vector<Block*> gaps;
  for (std::size_t bytes = wanted; gaps.size() < 4 * usual_depth; bytes = 64 * kib) {
    gaps.push_back(take(bytes));
    ASSERT_NE(take(64 * kib), nullptr);
  }
  ASSERT_NE(take(arena.free_bytes(ready_list)), nullptr);
  for (Block* each : gaps) arena.release(each, {});
  EXPECT_EQ(take(wanted), nullptr);
  EXPECT_EQ(arena.take({wanted, usual_alignment, ready_list, SIZE_MAX})->address, origin);
}

TEST_F(ArenaTest, TakesAGivenAddressOnlyWhereTheStreamMayUseItAll) {
  const auto blocks = fill_with({mib, mib, mib});
  arena.release(blocks[0], {});
  arena.release(blocks[1], {first, 1});
  const Address address = origin + 512 * kib;
  EXPECT_EQ(arena.take_at(address, {mib, usual_alignment, second}), nullptr);
  EXPECT_EQ(arena.take_at(address, {2 * mib, usual_alignment, first}), nullptr);
  const Block* const block = arena.take_at(address, {mib, usual_alignment, first});
  ASSERT_NE(block, nullptr);
  EXPECT_EQ(block->address, address);
  EXPECT_EQ(block->bytes, mib);
}

TEST_F(ArenaTest, ARequestFailsOnlyWhenNoGapCanHoldIt) {
  constexpr std::size_t room = 64 * mib;
  lay_out(room);
  test::Random random{test::first_seed()};
  std::map<Address, Block*> live;
  for (int step = 0; step < 20'000; ++step) {
    if (!live.empty() && random.below(5) < 2) {
      const auto [address, block] = random.pick(live);
      const bool pending = random.one_in(2);
      const auto sequence = static_cast<std::uint64_t>(step);
      arena.release(block, pending ? Placement{first, sequence, sequence, random.one_in(2)} : Placement{});
      live.erase(address);
      continue;
    }
    const Need need{align_up(random.size(23, 15), usual_alignment), usual_alignment << random.below(3) * 6,
                    first, SIZE_MAX};
    Block* const block = arena.take(need);
    Address gap = origin;
    bool fits = false;
    bool in_a_gap = false;
    const auto consider = [&](Address end) {
      fits |= align_up(gap, need.alignment) + need.bytes <= end;
      in_a_gap |= block != nullptr && block->address >= gap && block->end() <= end;
    };
    for (const auto& [address, each] : live) {
      consider(address);
      gap = each->end();
    }
    consider(origin + room);
    ASSERT_EQ(block != nullptr, fits) << "step " << step << ", seed " << test::first_seed();
    if (block == nullptr) continue;
    ASSERT_TRUE(in_a_gap && block->bytes == need.bytes && block->address % need.alignment == 0);
    live[block->address] = block;
  }
}

}  // namespace
}  // namespace forebay::detail
