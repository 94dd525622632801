// The host has no memory left for Forebay's own records. This file replaces the program's `operator new`.
#include <algorithm>
#include <cstdlib>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "support/streams.hpp"

namespace {

/// This thread's allocations to go, counting the one that fails. 0 is off.
thread_local std::size_t countdown;

void* allocate(std::size_t bytes, std::size_t alignment) {
  void* memory = nullptr;
  const bool fails = countdown != 0 && --countdown == 0;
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

void fail_each_allocation_in_turn(bool virtual_memory, Strategy strategy) {
  const Device device = sim::add_device({.memory = 4 * page, .virtual_memory = virtual_memory});
  const PoolOptions options{.strategy = strategy, .pending_limit = 64 * kib};
  (void)forebay::find(
      &options);  // The record that a thread gets at its first call is the one that must be had.
  std::size_t failing = 1;
  for (bool reached = true; reached && !testing::Test::HasFailure(); ++failing) {
    SCOPED_TRACE("failing allocation " + std::to_string(failing));
    EXPECT_NO_THROW(reached = Starved(device, options, failing).run());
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

}  // namespace
}  // namespace forebay::test
