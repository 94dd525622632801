#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <thread>

#include "soak/exercises.hpp"

namespace forebay::test {
namespace {

constexpr std::size_t threads_in_a_round = 6;
constexpr std::size_t exercises_of_a_thread = 60;

struct Tally {
  std::atomic<std::size_t> whole;
  std::atomic<std::size_t> cut_short;
};

/// Small, so that pages move, pools take from each other and managed pages are evicted.
std::array<Device, 3> crowded_devices() {
  const std::array devices{sim::add_device({.memory = 64 * mib}),
                           sim::add_device({.memory = 64 * mib, .strict = true}),
                           sim::add_device({.memory = 128 * mib, .virtual_memory = false})};
  for (const Device& each : devices) managed::set_limit(each, mib);
  return devices;
}

void exercise_with_failures(Playground& shared, std::uint64_t seed, Tally& tally) {
  Random random{~seed};
  Exerciser exerciser{shared, seed};
  for (std::size_t count = 0; count < exercises_of_a_thread; ++count) {
    if (random.one_in(4)) sim::fail_call(shared.device, 1 + random.below(20));
    ++(exerciser.exercise() ? tally.whole : tally.cut_short);
  }
}

/// New pools, streams and threads, of which nothing may be left.
void soak_one_round(const Device& device, std::uint64_t seed, Tally& tally) {
  Playground shared{device, Pool{device, {.limit = 40 * mib}}, Pool{device, {.memory = MemoryKind::pinned}}};
  {
    std::vector<std::jthread> threads;
    for (std::size_t index = 0; index < threads_in_a_round; ++index) {
      threads.emplace_back(
          [&, index] { exercise_with_failures(shared, seed * threads_in_a_round + index, tally); });
    }
  }
  sim::fail_call(device, 0);
  shared.parcels.clear();
  // Queued work holds handles, and what the last of them frees is released on another thread.
  const auto all_is_back = [&] {
    device.synchronize();
    shared.pool.collect();
    const MemoryInfo memory = device.memory_info();
    return memory.free_bytes == memory.total_bytes && shared.pinned.stats().in_use_blocks == 0;
  };
  for (int tries = 0; !all_is_back() && tries < 2000; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
  }
  EXPECT_TRUE(lost_nothing(shared.pool));
  EXPECT_TRUE(lost_nothing(shared.pinned));
  EXPECT_EQ(device.memory_info().free_bytes, device.memory_info().total_bytes);
}

std::ptrdiff_t entries_of(const char* folder) {
  return std::distance(std::filesystem::directory_iterator{folder}, {});
}

std::size_t resident_bytes() {
  std::size_t pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages >> pages;
  return pages * 4 * kib;
}

TEST(Soak, AllFivePartsOnManyThreadsWithDriverFailuresKeepEveryByteAndLeaveNothing) {
  using Clock = std::chrono::steady_clock;
  const std::array devices = crowded_devices();
  const std::chrono::seconds length{number_from_environment("FOREBAY_SOAK_SECONDS", 0)};
  const Clock::time_point start = Clock::now();
  Tally tally{};
  std::ptrdiff_t first_files = 0;
  std::size_t resident_half_way = 0;
  std::uint64_t round = 0;
  for (; (round < seed_count(6) || Clock::now() < start + length) && !HasFailure(); ++round) {
    SCOPED_TRACE(testing::Message{} << "FOREBAY_TEST_SEED=" << first_seed() + round);
    soak_one_round(devices[(first_seed() + round) % devices.size()], first_seed() + round, tally);
    if (round < devices.size()) first_files = entries_of("/proc/self/fd");
    if (Clock::now() < start + length / 2) resident_half_way = std::max(resident_half_way, resident_bytes());
  }
  EXPECT_GT(tally.whole, tally.cut_short);
  EXPECT_GT(tally.cut_short, 0U);
  EXPECT_EQ(entries_of("/proc/self/fd"), first_files);
  // A sanitizer's own caches take minutes to fill, so only a long run can tell.
  if (length >= std::chrono::minutes{5}) {
    EXPECT_LT(resident_bytes(), resident_half_way + resident_half_way / 10);
  }
  std::printf("%zu rounds; %zu exercises whole and %zu cut short; %s resident\n", std::size_t{round},
              tally.whole.load(), tally.cut_short.load(), format_size(resident_bytes()).c_str());
}

}  // namespace
}  // namespace forebay::test
