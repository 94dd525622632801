// The host has no memory left for Forebay's own records. This file replaces the program's `operator new`.
#include <forebay/forebay.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <latch>
#include <new>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "process/child.hpp"

namespace {

/// This thread's allocations to go, counting the one that fails. 0 is off.
thread_local std::size_t countdown;
/// How many more fail straight after that one.
thread_local std::size_t streak;
/// Every allocation of this thread fails.
thread_local bool exhausted;
std::atomic<std::size_t> refusals;

void* allocate(std::size_t bytes, std::size_t alignment) {
  void* memory = nullptr;
  const bool fails = exhausted || (countdown != 0 && --countdown == 0);
  if (fails) ++refusals;
  if (fails && streak != 0) {
    --streak;
    countdown = 1;
  }
  if (fails || posix_memalign(&memory, std::max(alignment, sizeof(void*)), bytes) != 0)
    throw std::bad_alloc{};
  return memory;
}

}  // namespace

void* operator new(std::size_t bytes) {
  return allocate(bytes, alignof(std::max_align_t));
}
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return allocate(bytes, static_cast<std::size_t>(alignment));
}
// A sanitizer's own version would not match the deletes below.
void* operator new(std::size_t bytes, const std::nothrow_t& /*unused*/) noexcept {
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

namespace forebay::test {
namespace {

/// Makes calls on a pool, of whose host allocations one fails. The call that meets it is repeated.
class Starved {
 public:
  Starved(const Device& device, const PoolOptions& options, std::size_t failing)
      : pool_{device, options}, first_{device}, second_{device}, left_{failing} {}

  /// False if too few allocations were made to reach the one that fails.
  bool run() {
    {
      const Stall first_stall{first_};
      const Stall second_stall{second_};
      for (const std::size_t bytes : {20 * kib, 40 * kib}) {
        free_in_every_way(bytes);
        // Beyond the pending limit, so each stream takes over what the other freed.
        for (int turn = 0; turn < 24; ++turn) free(allocate(bytes, first_), second_);
      }
    }
    // Pages move, or segments go back.
    attempt([&] { second_.synchronize(); });
    free(allocate(4 * page, first_), first_);
    attempt([&] { pool_.collect(); });
    EXPECT_TRUE(lost_nothing(pool_));
    return left_ == 0;
  }

  /// The same, for blocks that a graph holds.
  bool run_capture() {
    const GraphMemory memory;
    std::optional<CaptureScope> capture;
    attempt([&] { capture.emplace(first_, memory); });
    std::vector<void*> blocks;
    for (std::size_t index = 0; index < 32; ++index) {
      blocks.push_back(allocate(small_and_large[index % 2], first_));
    }
    EXPECT_EQ(pool_.stats().in_use_blocks, blocks.size());
    capture.reset();
    for (void* block : blocks) free(block, second_);
    attempt([&] { pool_.collect(); });
    EXPECT_GE(pool_.stats().reserved_bytes, 16 * (small_and_large[0] + small_and_large[1]));
    attempt([&] { memory.release(); });
    EXPECT_TRUE(lost_nothing(pool_));
    return left_ == 0;
  }

 private:
  void free_in_every_way(std::size_t bytes) {
    std::vector<void*> blocks(12);
    for (void*& block : blocks) block = allocate(bytes, first_);
    for (std::size_t index = 0; index < blocks.size(); ++index) {
      void* const block = blocks[index];
      if (index % 3 == 2) attempt([&] { record_use(block, second_); });
      if (index % 4 == 3) attempt([&] { lock(block); });
      free(block, index % 2 == 0 ? first_ : second_);
      if (index % 4 == 3) attempt([&] { unlock(block); });
    }
  }

  void* allocate(std::size_t bytes, const Stream& stream) {
    void* block = nullptr;
    attempt([&] { block = pool_.allocate(bytes, stream); });
    return block;
  }

  void free(void* block, const Stream& stream) {
    attempt([&] { pool_.free(block, stream); });
  }

  template <class Call>
  void attempt(const Call& call) {
    countdown = left_;
    try {
      call();
      left_ = std::exchange(countdown, 0);
    } catch (const std::bad_alloc&) {
      left_ = 0;
      pool_.validate();
      call();
    }
  }

  Pool pool_;
  Stream first_;
  Stream second_;
  std::size_t left_;
};

void fail_each_allocation_in_turn(bool virtual_memory, Strategy strategy,
                                  bool (Starved::*run)() = &Starved::run) {
  const Device device = sim::add_device({.memory = 4 * page, .virtual_memory = virtual_memory});
  const PoolOptions options{.strategy = strategy, .pending_limit = 64 * kib};
  std::size_t failing = 1;
  for (bool reached = true; reached && !testing::Test::HasFailure(); ++failing) {
    SCOPED_TRACE("failing allocation " + std::to_string(failing));
    EXPECT_NO_THROW(reached = (Starved(device, options, failing).*run)());
    EXPECT_EQ(device.memory_info().free_bytes, 4 * page);
  }
  EXPECT_GT(failing, 50U) << "too few allocations were made for this to show much";
}

TEST(HostOutOfMemory, LosesNoPage) {
  fail_each_allocation_in_turn(true, Strategy::heap);
}

TEST(HostOutOfMemory, LosesNoSegment) {
  fail_each_allocation_in_turn(false, Strategy::heap);
}

TEST(HostOutOfMemory, LosesNoExactBlock) {
  fail_each_allocation_in_turn(true, Strategy::exact);
}

TEST(HostOutOfMemory, LosesNoBlockOfACapture) {
  fail_each_allocation_in_turn(true, Strategy::heap, &Starved::run_capture);
}

TEST(HostOutOfMemory, AnIdlePoolThatIsDroppedGivesItsMemoryBackAtOnce) {
  for (const bool virtual_memory : {true, false}) {
    const Device device = sim::add_device({.memory = 4 * page, .virtual_memory = virtual_memory});
    std::optional<Pool> pool{device};
    for (const std::size_t bytes : small_and_large) {
      pool->free(pool->allocate(bytes));
      std::ignore = pool->allocate(2 * bytes);
    }
    exhausted = true;
    pool.reset();
    exhausted = false;
    EXPECT_EQ(device.memory_info().free_bytes, 4 * page);
  }
}

/// Drops a busy pool, with each of the host allocations that this takes starting a run of failures in turn.
void drop_busy_pools(const Device& device, const std::function<void()>& afterwards) {
  const Stream stream{device};
  bool reached = true;
  for (std::size_t failing = 1; reached && !testing::Test::HasFailure(); ++failing) {
    SCOPED_TRACE("failing allocation " + std::to_string(failing));
    std::optional<Pool> pool{device};
    std::ignore = pool->allocate(mib, stream);
    void* const block = pool->allocate(mib, stream);
    std::atomic<bool> finished{};
    lag(stream);
    stream.call([&] { finished = true; });
    pool->free(block, stream);

    const std::size_t earlier_refusals = refusals;
    countdown = failing;
    streak = 4;
    pool.reset();
    countdown = streak = 0;
    reached = refusals != earlier_refusals;
    const bool released = device.memory_info().free_bytes == 4 * page;
    EXPECT_TRUE(!released || finished) << "the memory went before the work that uses it";

    stream.synchronize();
    afterwards();
    EXPECT_EQ(device.memory_info().free_bytes, 4 * page);
  }
}

TEST(HostOutOfMemory, ABusyPoolThatIsDroppedOutlastsItsWorkAndEndsWhenAnotherIsCreated) {
  const Device device = sim::add_device({.memory = 4 * page});
  drop_busy_pools(device, [&] { const Pool next{device}; });
}

TEST(HostOutOfMemory, ABusyPoolThatIsDroppedEndsWhenAnotherNeedsItsMemory) {
  const Device device = sim::add_device({.memory = 4 * page});
  const Pool rival{device};
  drop_busy_pools(device, [&] {
    EXPECT_NO_THROW(rival.free(rival.allocate(4 * page)));
    rival.collect();
  });
}

/// Makes the first calls of a new thread, which gets no memory.
void on_exhausted_thread(const std::function<void()>& calls) {
  on_threads(1, [&](std::size_t) {
    struct Relief {
      ~Relief() { exhausted = false; }
    } const relief;
    exhausted = true;
    calls();
  });
}

// Each has a new process, where no thread that has ended left its record.
TEST(HostOutOfMemory, AThreadsFirstAllocationThrowsAndWorksOnceThereIsMemory) {
  in_new_process("", [] {
    const Pool pool{Device{"sim:0"}};
    pool.free(pool.allocate(100));
    on_exhausted_thread([&] {
      EXPECT_THROW((void)pool.allocate(100), std::bad_alloc);
      EXPECT_THROW((void)pool.buffer(100), std::bad_alloc);
      EXPECT_THROW(LabelScope{"label"}, std::bad_alloc);
      exhausted = false;
      EXPECT_EQ(pool.buffer(100).bytes(), 100U);
    });
    EXPECT_TRUE(lost_nothing(pool));
  });
}

TEST(HostOutOfMemory, AThreadsFirstCallOfCSaysSo) {
  in_new_process("", [] {
    const Pool pool{Device{"sim:0"}};
    forebay_status status{};
    std::string message;
    on_exhausted_thread([&] {
      void* block = nullptr;
      status = forebay_allocate(pool.c_handle(), 100, nullptr, &block);
      exhausted = false;
      message = forebay_last_error();
    });
    EXPECT_EQ(status, FOREBAY_ERROR_OUT_OF_MEMORY);
    EXPECT_TRUE(mentions(message, {"the host is out of memory"}));
    EXPECT_TRUE(lost_nothing(pool));
  });
}

TEST(HostOutOfMemory, AThreadsFirstCallsCanFreeAndDropBuffers) {
  in_new_process("", [] {
    const Pool pool{Device{"sim:0"}};
    std::vector<Buffer> buffers;
    std::vector<void*> blocks;
    for (const std::size_t bytes : small_and_large) {
      buffers.push_back(pool.buffer(bytes));
      blocks.push_back(pool.allocate(bytes));
    }
    on_exhausted_thread([&] {
      buffers.clear();
      for (void* block : blocks) pool.free(block);
    });
    EXPECT_TRUE(lost_nothing(pool));
  });
}

TEST(HostOutOfMemory, AThreadBeyondTheReserveWaitsForAnotherToEnd) {
  static constexpr std::size_t reserve = 64;
  in_new_process("", [] {
    const Buffer buffer = Device{"sim:0"}.default_pool().buffer(100);
    std::atomic<std::size_t> served{};
    std::latch may_end{1};
    std::vector<std::jthread> threads;
    while (threads.size() <= reserve) {
      threads.emplace_back([&] {
        exhausted = true;
        if (Buffer::find(buffer.data()) == buffer) ++served;
        may_end.wait();
      });
    }
    // Only a thread that waits is refused twice.
    while (served < reserve || refusals <= threads.size()) std::this_thread::yield();
    EXPECT_EQ(served, reserve);
    may_end.count_down();
    threads.clear();
    EXPECT_EQ(served, reserve + 1);
  });
}

}  // namespace
}  // namespace forebay::test
