#include <cstring>
#include <memory>
#include <vector>

#include "support/streams.hpp"

namespace forebay::test {
namespace {

class KeptScratch : public testing::Test {
 public:
  struct Kept {
    unsigned char* data;
    std::shared_ptr<void> token;
  };

  static constexpr std::size_t capacity = 3 * mib;

  static Kept stamped(const Workspace& workspace, std::size_t bytes, int value) {
    auto* const data = static_cast<unsigned char*>(workspace.allocate_host(bytes));
    std::memset(data, value, bytes);
    return {data, workspace.keep(data)};
  }

  [[nodiscard]] Workspace workspace(bool spill = true) const {
    return Workspace{host.default_stream(), {.host_bytes = capacity, .spill = spill, .host_pool = pool}};
  }

  Device host{"host"};
  Pool pool{host, {.limit = 8 * mib}};
};

TEST_F(KeptScratch, OutlivesItsScopeAndItsWorkspaceAndIsThenFreed) {
  std::vector<Kept> kept;
  {
    const Workspace scratch = workspace();
    // The first two hold a block each, and then the pool has no room for another, so the rest spill.
    for (int cycle = 0; cycle < 4; ++cycle) {
      const auto scope = scratch.open();
      kept.push_back(stamped(scratch, 100, cycle));
    }
  }
  for (int cycle = 0; cycle < 4; ++cycle) EXPECT_EQ(kept[cycle].data[99], cycle);
  kept.clear();
  EXPECT_EQ(pool.stats().in_use_blocks, 0U);
}

TEST_F(KeptScratch, TheArenaStaysWhereItIsUnlessWhatIsRewoundIsKept) {
  const Workspace scratch = workspace();
  const auto outer = scratch.open();
  const Kept lasting = stamped(scratch, 64, 1);
  for (int cycle = 0; cycle < 3; ++cycle) {
    const auto inner = scratch.open();
    EXPECT_EQ(stamped(scratch, 64, 2).data, lasting.data + 64);
  }
}

TEST_F(KeptScratch, WithNoRoomToMoveOrSpillAllocationFailsAndNothingIsOverwritten) {
  const Workspace scratch = workspace(false);
  const Buffer rest = pool.buffer(capacity);
  const auto outer = scratch.open();
  static_cast<void>(scratch.allocate_host(64));
  auto inner = scratch.open();
  const Kept kept = stamped(scratch, 64, 7);
  inner.close();
  EXPECT_THROW(static_cast<void>(scratch.allocate_host(64)), OutOfMemory);
  EXPECT_EQ(kept.data[0], 7);
}

TEST_F(KeptScratch, OtherMemoryIsRefused) {
  const Buffer other = pool.buffer(64);
  EXPECT_THROW(static_cast<void>(workspace().keep(other.data())), Error);
  EXPECT_THROW(static_cast<void>(workspace().keep(nullptr)), Error);
}

}  // namespace
}  // namespace forebay::test
