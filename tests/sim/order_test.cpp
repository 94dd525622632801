// Stream order, where the test must count driver calls or know what a null handle means.
#include <optional>
#include <stdexcept>
#include <vector>

#include "support/streams.hpp"

namespace forebay::test {
namespace {

struct SimOrder : testing::Test {
  Device device = sim::add_device({.memory = gib});
  Stream stream{device};
  Pool pool{device};
};

TEST_F(SimOrder, AFreeOnTheDefaultStreamFollowsWorkQueuedThroughANullHandle) {
  void* block = pool.allocate(mib);
  const Stall stall{Stream::borrow(device, nullptr)};
  pool.free(block);
  EXPECT_NE(pool.allocate(mib, stream), block);
}

}  // namespace
}  // namespace forebay::test
