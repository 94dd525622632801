// A recording that starts and stops while a pool is in use.
#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "pool/fast_path.hpp"
#include "support/checks.hpp"
#include "trace/origins.hpp"

namespace forebay::detail {
namespace {

class LateRecording : public testing::Test {
 public:
  ~LateRecording() override { std::filesystem::remove(path); }

  /// Each block of the file begins once before it ends.
  [[nodiscard]] bool blocks_pair() const {
    std::ifstream file{path};
    std::set<std::string> live;
    for (std::string op, id, rest;
         std::getline(file, op, ',') && std::getline(file, id, ',') && std::getline(file, rest);) {
      if ((op == "held" || op == "alloc") && !live.insert(id).second) return false;
      if (op == "free" && live.erase(id) == 0) return false;
    }
    return true;
  }

  const std::string path = testing::TempDir() + "forebay-late-" + std::to_string(getpid()) + ".csv";
  const Pool pool{Device{"sim:0"}};
};

TEST_F(LateRecording, DisablesTheFastPathsOnlyWhileItRuns) {
  const Stream stream{pool.device()};
  const auto open_routes = [&] {
    pool.free(pool.allocate(1000, stream), stream);
    void* block = nullptr;
    const bool cached = state_of(pool).try_allocate_cached(1000, state_of(stream), block);
    pool.free(block, stream);
    PoolLock& lock = state_of(pool).storage().lock;
    if (!lock.try_lock_biased(current_thread)) return std::pair{cached, false};
    lock.unlock_biased();
    return std::pair{cached, true};
  };
  const auto before = open_routes();
  start_recording(path, false);
  EXPECT_EQ(open_routes(), std::pair(false, false));
  EXPECT_TRUE(stop_recording());
  EXPECT_EQ(open_routes(), before);
  EXPECT_TRUE(blocks_pair());
}

TEST_F(LateRecording, PairsTheBlocksOfThreadsThatAreHalfWayThroughACall) {
  std::atomic<bool> done{};
  std::vector<std::thread> threads;
  for (const std::size_t bytes : {std::size_t{64}, mib, mib}) {
    threads.emplace_back([&, bytes] {
      for (; !done; std::this_thread::yield()) pool.free(pool.allocate(bytes));
    });
  }
  for (int round = 0; round < 20; ++round) {
    start_recording(path, false);
    pool.free(pool.allocate(mib));
    EXPECT_TRUE(stop_recording());
    EXPECT_TRUE(blocks_pair());
  }
  done = true;
  for (std::thread& each : threads) each.join();
  EXPECT_TRUE(test::lost_nothing(pool));
}

}  // namespace
}  // namespace forebay::detail
