#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <future>
#include <optional>
#include <thread>
#include <vector>

#include "process/child.hpp"

namespace forebay::test {
namespace {

constexpr const char* devices[] = {"host", "sim:0"};

void allocate_and_free(const Pool& pool, const Stream& stream) {
  for (const std::size_t bytes : small_and_large) pool.free(allocate_filled(pool, bytes, 1, stream), stream);
}

/// Runs a function when it is destroyed.
struct Finally {
  ~Finally() {
    if (action) action();
  }
  std::function<void()> action;
};

TEST(ThreadExit, DestructorsOfThreadLocalsMayUseAPoolBeforeOrAfterItsCacheHasGone) {
  for (const char* name : devices) {
    const Pool pool{Device{name}};
    const Stream stream{pool.device()};
    on_threads(4, [&](std::size_t) {
      thread_local Finally made_before_first_use;
      void* block = pool.allocate(1000, stream);
      thread_local Finally made_after_first_use;
      made_after_first_use.action = [&] { allocate_and_free(pool, stream); };
      made_before_first_use.action = [&, block] {
        pool.free(block, stream);
        const LabelScope scope{"late"};
        allocate_and_free(pool, stream);
        EXPECT_ERROR(invalid_argument, pool.free(offset(block, 1), stream));
      };
    });
    EXPECT_TRUE(lost_nothing(pool));
  }
}

TEST(ThreadExit, ADestructorOfAPthreadKeyMayUseAPoolEvenForTheFirstTime) {
  const Pool pool{Device{"sim:0"}};
  allocate_and_free(pool, pool.device().default_stream());
  pthread_key_t key{};
  pthread_key_create(&key, [](void* value) {
    const Pool& used = *static_cast<const Pool*>(value);
    allocate_and_free(used, used.device().default_stream());
  });
  on_threads(4, [&](std::size_t thread) {
    pthread_setspecific(key, &pool);
    if (thread % 2 == 0) allocate_and_free(pool, pool.device().default_stream());
  });
  pthread_key_delete(key);
  EXPECT_TRUE(lost_nothing(pool));
}

TEST(ThreadExit, AThreadMayOutliveThePoolAndStreamWhoseBlocksItCached) {
  const Device device = sim::add_device();
  std::optional<Pool> pool{std::in_place, device};
  std::optional<Stream> stream{std::in_place, device};
  std::promise<void> cached;
  std::promise<void> dropped;
  std::thread user{[&] {
    allocate_and_free(*pool, *stream);
    cached.set_value();
    dropped.get_future().wait();
  }};
  cached.get_future().wait();
  stream->synchronize();
  stream.reset();
  pool.reset();
  EXPECT_EQ(device.memory_info().free_bytes, device.memory_info().total_bytes);
  dropped.set_value();
  user.join();
}

TEST(ThreadExit, ShortLivedThreadsDoNotMakeThePoolOrItsMetadataGrow) {
  const Pool pool{Device{"sim:0"}};
  const auto come_and_go = [&](int threads) {
    for (int each = 0; each < threads; ++each)
      on_threads(1, [&](std::size_t) { pool.free(pool.allocate(32 * kib)); });
    return pool.stats();
  };
  const PoolStats warm = come_and_go(5);
  const PoolStats later = come_and_go(200);
  EXPECT_EQ(later.reserved_bytes, warm.reserved_bytes);
  EXPECT_LE(later.metadata_bytes, warm.metadata_bytes + 16 * kib);
}

TEST(ProcessExit, StaticsMayBeDestroyedInAnyOrder) {
  int order[] = {0, 1, 2};
  do {
    in_new_process("", [&] {
      // Made before Forebay is first used, so destroyed after whatever that use registers.
      static std::optional<Pool> pool;
      static std::optional<Stream> stream;
      static std::optional<std::vector<int, Allocator<int>>> values;
      const Device device{"sim:0"};
      pool.emplace(device, PoolOptions{.memory = MemoryKind::pinned});
      stream.emplace(device);
      values.emplace(1000, Allocator<int>{*pool, *stream});
      allocate_and_free(*pool, *stream);
      const std::function<void()> drop[] = {[] { pool.reset(); }, [] { stream.reset(); },
                                            [] { values.reset(); }};
      static Finally drops[3];
      for (int place = 0; place < 3; ++place) drops[place].action = drop[order[place]];
    });
  } while (std::next_permutation(std::begin(order), std::end(order)));
}

TEST(ProcessExit, ForebayWorksInAnExitHandlerWhetherOrNotItWasUsedBefore) {
  static constexpr auto use = [] {
    for (const char* name : devices) {
      const Device device{name};
      const Stream stream{device};
      const Pool pool{device};
      const LabelScope scope{"at exit"};
      if (!holds(allocate_filled(pool, 1000, 3, stream), 1000, 3, stream)) std::_Exit(1);
      allocate_and_free(device.default_pool(), device.default_stream());
    }
  };
  for (const bool used_before : {false, true}) {
    in_new_process("", [&] {
      std::atexit(use);
      if (used_before) use();
    });
  }
}

TEST(ProcessExit, AStreamThatIsStillHeldDoesNotStopIt) {
  for (const char* name : devices) {
    in_new_process("", [&] {
      static const Stream stream{Device{name}};
      static const Pool pool{stream.device()};
      static const auto* const never_released = new sim::Hold{stream};
      allocate_and_free(pool, stream);
      EXPECT_NE(never_released, nullptr);
    });
  }
}

TEST(ProcessExit, ThreadsMayStillBeAllocating) {
  in_new_process("", [] {
    static std::atomic<int> rounds;
    for (const char* name : devices) {
      std::thread{[device = Device{name}] {
        for (;; ++rounds) {
          const Stream stream{device};
          allocate_and_free(device.default_pool(), stream);
          device.default_pool().collect();
        }
      }}.detach();
    }
    while (rounds < 20) std::this_thread::yield();
  });
}

TEST(ProcessExit, MayBeginInAStreamCallback) {
  in_new_process("", [] {
    static const Stream stream{Device{"sim:0"}};
    static const Pool pool{stream.device()};
    allocate_and_free(pool, stream);
    const Stream handle = stream;
    handle.call([] { std::exit(0); });
    handle.synchronize();
    ADD_FAILURE() << "the callback returned";
  });
}

}  // namespace
}  // namespace forebay::test
