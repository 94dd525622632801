// A sanitizer can judge only the code that runs under it.
#include <gtest/gtest.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/options.hpp"
#include "base/sanitizers.hpp"
#include "pool/fast_path.hpp"
#include "support/checks.hpp"

namespace forebay::detail {
namespace {

TEST(FastPaths, RunInEveryBuildUnlessThePoolPoisonsItsMemory) {
  const long commands = syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0);
  if (commands < 0 || (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0) GTEST_SKIP() << "needs membarrier";
  EXPECT_FALSE(this_thread().needs_reader_fence);

  const bool poisons = under_address_sanitizer() && process_options().asan_poison;
  for (const char* name : {"host", "sim:0"}) {
    SCOPED_TRACE(name);
    const Pool pool{Device{name}};
    const Stream stream{pool.device()};
    pool.free(pool.allocate(1000, stream), stream);
    void* block = nullptr;
    ASSERT_EQ(state_of(pool).try_allocate_cached(1000, state_of(stream), block), !poisons);
    if (poisons) continue;
    EXPECT_TRUE(cache_of(this_thread()).biased);
    EXPECT_TRUE(state_of(pool).try_free_cached(address_of(block), state_of(stream)));
    EXPECT_TRUE(test::lost_nothing(pool));
  }
}

}  // namespace
}  // namespace forebay::detail
