#include <sys/mman.h>
#include <sys/resource.h>

#include <cstring>
#include <filesystem>
#include <limits>
#include <list>
#include <span>

#include "backend/fixtures.hpp"
#include "backend/host/host_memory.hpp"
#include "backend/host/machine.hpp"
#include "base/virtual_memory.hpp"
#include "support/random.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] void* __asan_region_is_poisoned(void* start, std::size_t bytes);

namespace forebay::test {
namespace {

using detail::HostMemory;
using detail::Remapping;

/// What every kind of memory on `host` and `sim` promises.
struct BackendMemory : testing::TestWithParam<std::string> {
  void fill(void* at, std::size_t bytes, std::uint8_t value) {
    backend.fill(nullptr, {at, &backend, kind}, value, bytes);
    backend.synchronize(nullptr);
  }

  testing::AssertionResult has(void* at, std::size_t bytes, std::uint8_t value) {
    std::vector<std::uint8_t> seen(bytes, ~value);
    backend.copy(nullptr, {.address = seen.data()}, {at, &backend, kind}, bytes);
    backend.synchronize(nullptr);
    return all_equal(seen.data(), bytes, value);
  }

  Backend& backend =
      GetParam() == "host" ? host_backend() : new_sim(GetParam() == "strict" ? strict_sim : open_sim);
  MemoryKind kind = GetParam() == "pinned" ? MemoryKind::pinned : MemoryKind::device;
  MemorySource& memory = backend.memory(kind);
};

INSTANTIATE_TEST_SUITE_P(Backend, BackendMemory, testing::Values("host", "sim", "strict", "pinned"),
                         [](const auto& each) { return each.param; });

TEST_P(BackendMemory, StatesItsAbilities) {
  const auto abilities = memory.abilities();
  EXPECT_TRUE(abilities.virtual_memory);
  EXPECT_EQ(abilities.alignment, GetParam() == "host" ? 64U : 256U);
  EXPECT_EQ(abilities.host_accessible, GetParam() != "strict");
  EXPECT_EQ(abilities.cpu_written, GetParam() == "host" || GetParam() == "pinned");
  EXPECT_EQ(abilities.largest_allocation,
            abilities.cpu_written ? detail::largest_request() : memory.info().total_bytes);
  EXPECT_GT(memory.info().free_bytes, 0U);
  EXPECT_LE(memory.info().free_bytes, memory.info().total_bytes);
}

TEST_P(BackendMemory, AllocationsAreAlignedAndKeepTheirData) {
  struct Block {
    void* base;
    std::size_t bytes;
    std::uint8_t value;
  };
  Random random{first_seed()};
  std::vector<Block> blocks;
  const auto check_and_release_one = [&] {
    std::swap(random.pick(blocks), blocks.back());
    EXPECT_TRUE(has(blocks.back().base, blocks.back().bytes, blocks.back().value));
    memory.release(blocks.back().base, blocks.back().bytes);
    blocks.pop_back();
  };
  for (std::uint8_t value = 1; value < 200; ++value) {
    const std::size_t bytes = value % 100 == 50 ? 17 * mib + 1 : random.size(22);
    const std::size_t alignment = std::size_t{1} << random.below(24);
    void* base = memory.allocate(bytes, alignment);
    ASSERT_NE(base, nullptr);
    EXPECT_EQ(address(base) % std::max(alignment, memory.abilities().alignment), 0U);
    fill(base, bytes, value);
    blocks.push_back({base, bytes, value});
    if (random.one_in(2)) check_and_release_one();
  }
  while (!blocks.empty()) check_and_release_one();
}

TEST_P(BackendMemory, ReportsFullForMoreThanItHas) {
  constexpr std::size_t most = std::numeric_limits<std::size_t>::max();
  for (const std::size_t bytes : {memory.abilities().largest_allocation + 1, most / 2, most - page, most}) {
    EXPECT_EQ(memory.allocate(bytes, 256), nullptr) << bytes;
  }
  EXPECT_EQ(memory.reserve(most - page + 1), nullptr);
}

TEST_P(BackendMemory, PagesMoveAndUnmapInRunsOfAnyStart) {
  const Reservation first{memory, 8};
  const Reservation second{memory, 8};
  EXPECT_EQ(address(first[0]) % page, 0U);
  EXPECT_FALSE(readable(first[0]));
  std::vector<PageHandle> handles(6);
  const std::span pages{handles};
  ASSERT_TRUE(memory.map(first[0], pages.first(3)));
  ASSERT_TRUE(memory.map(first[3], pages.last(3)));
  fill(first[0], 6 * page, 1);

  memory.move(first[2], second[5], pages.subspan(2, 2));
  fill(second[5], 2 * page, 2);
  EXPECT_FALSE(readable(first[2]));
  EXPECT_TRUE(has(first[0], 2 * page, 1));
  EXPECT_TRUE(has(first[4], 2 * page, 1));
  EXPECT_TRUE(has(second[5], 2 * page, 2));

  memory.unmap(first[0], pages.first(2));
  memory.unmap(second[5], pages.subspan(2, 2));
  memory.unmap(first[4], pages.last(2));
  EXPECT_FALSE(readable(first[0]));
  ASSERT_TRUE(memory.map(first[0], pages.first(1)));
  EXPECT_TRUE(has(first[0], page, 0));
  memory.unmap(first[0], pages.first(1));
}

TEST_P(BackendMemory, AHundredThousandAllocationsTakeFewKernelMappings) {
  const std::size_t before = kernel_mappings();
  std::vector<void*> blocks(100'000);
  for (void*& block : blocks) block = memory.allocate(512, 256);
  ASSERT_EQ(std::ranges::count(blocks, nullptr), 0);
  for (std::size_t index = 0; index < blocks.size(); index += 2) memory.release(blocks[index], 512);
  EXPECT_LT(kernel_mappings(), before + 1000);
  for (std::size_t index = 1; index < blocks.size(); index += 2) memory.release(blocks[index], 512);
}

TEST_P(BackendMemory, MemoryGivenBackCarriesNoPoison) {
  if (!detail::under_address_sanitizer()) GTEST_SKIP() << "needs AddressSanitizer";
  const auto stays_poisoned = [](void* at, const std::function<void()>& give_back) {
    detail::poison(address(at), page);
    give_back();
    return __asan_region_is_poisoned(at, page) != nullptr;
  };
  const Reservation range{memory, 2};
  PageHandle handle{};
  ASSERT_TRUE(memory.map(range[0], {&handle, 1}));
  void* block = memory.allocate(page, 256);
  EXPECT_TRUE(stays_poisoned(block, [] {}));
  EXPECT_FALSE(stays_poisoned(block, [&] { memory.release(block, page); }));
  EXPECT_FALSE(stays_poisoned(range[0], [&] { memory.move(range[0], range[1], {&handle, 1}); }));
  EXPECT_FALSE(stays_poisoned(range[1], [&] { memory.unmap(range[1], {&handle, 1}); }));
}

HostMemory& new_host_memory(const HostMemory::Settings& settings) {
  return detail::immortal<std::list<HostMemory>>().emplace_back(settings);
}

bool resident(void* at) {
  unsigned char state = 0;
  EXPECT_EQ(mincore(at, 1, &state), 0);
  return (state & 1) != 0;
}

TEST(HostMemory, BoundsOneRequestAndNotTheSumOfUntouchedOnes) {
  HostMemory& memory = new_host_memory({.largest_allocation = 2 * page});
  const Reservation range{memory, 4};
  std::vector<PageHandle> pages(4);
  void* block = memory.allocate(2 * page, 64);
  EXPECT_NE(block, nullptr);
  ASSERT_TRUE(memory.map(range[0], pages));
  EXPECT_FALSE(resident(range[0]));
  EXPECT_EQ(memory.allocate(2 * page + 1, 64), nullptr);
  memory.release(block, 2 * page);
  memory.unmap(range[0], pages);
}

TEST(HostMemory, PinnedIsTheSameMemory) {
  EXPECT_EQ(&host_backend().memory(MemoryKind::pinned), &host_backend().memory(MemoryKind::device));
}

// Whether the pages arrived with their memory, rather than fresh.
bool moving_keeps_memory(MemorySource& memory) {
  const Reservation range{memory, 6};
  std::vector<PageHandle> pages(2);
  EXPECT_TRUE(memory.map(range[0], pages));
  std::memset(range[0], 5, 2 * page);
  memory.move(range[0], range[3], pages);
  const bool kept = resident(range[3]);
  EXPECT_FALSE(resident(range[0]));
  EXPECT_TRUE(all_equal(range[3], 2 * page, kept ? 5 : 0));
  std::memset(range[3], 6, 2 * page);
  memory.unmap(range[3], pages);
  return kept;
}

TEST(HostMemory, MovingRemapsPagesWithinItsBudget) {
  const Remapping best = detail::probe_remapping();
  if (best == Remapping::none) GTEST_SKIP() << "this kernel has no MREMAP_DONTUNMAP";
  for (const Remapping how : {best, Remapping::by_page}) {
    HostMemory& memory = new_host_memory({.remapping = how, .max_remapped_pages = 2});
    for (int round = 0; round < 3; ++round) EXPECT_TRUE(moving_keeps_memory(memory));
    EXPECT_FALSE(moving_keeps_memory(new_host_memory({.remapping = how, .max_remapped_pages = 1})));
  }
}

TEST(HostMemory, AnOptionChoosesTheFallbackForMoving) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto move_with_option = [] {
    setenv("FOREBAY_OPTIONS", "system.mremap=off", 1);
    const bool kept = moving_keeps_memory(host_backend().memory(MemoryKind::device));
    std::exit(kept || testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(move_with_option(), testing::ExitedWithCode(0), "");
}

TEST(HostMemory, ScatteringPagesDoesNotPileUpKernelMappings) {
  if (under_sanitizer()) GTEST_SKIP() << "a sanitizer adds mappings of its own for each of ours";
  constexpr std::size_t count = 128;
  HostMemory& memory = new_host_memory({.remapping = detail::probe_remapping(), .max_remapped_pages = 8});
  const Reservation from{memory, count};
  const Reservation to{memory, count};
  const std::size_t before = kernel_mappings();
  std::vector<PageHandle> pages(count);
  ASSERT_TRUE(memory.map(from[0], pages));
  *static_cast<char*>(from[0]) = 1;
  for (std::size_t index = 0; index < count; ++index) {
    memory.move(from[index], to[index * 37 % count], {&pages[index], 1});
  }
  EXPECT_LE(kernel_mappings(), before + 20);
  memory.unmap(to[0], pages);
  EXPECT_LE(kernel_mappings(), before + 2);
}

TEST(HostMemory, UlimitRefusesGrowthAndNotAMove) {
  if (under_sanitizer()) GTEST_SKIP() << "a sanitizer needs the room itself";
  EXPECT_TRUE(passes_in_child([] {
    HostMemory& memory = new_host_memory({.remapping = detail::probe_remapping(), .max_remapped_pages = 99});
    const Reservation range{memory, 16};
    std::vector<PageHandle> pages(8);
    ASSERT_TRUE(memory.map(range[0], pages));
    const std::size_t held = detail::process_footprint().data_bytes;
    const rlimit limit{.rlim_cur = held + mib, .rlim_max = held + mib};
    ASSERT_EQ(setrlimit(RLIMIT_DATA, &limit), 0);
    EXPECT_LT(memory.info().free_bytes, page);
    EXPECT_FALSE(memory.map(range[8], std::span{pages}.first(1)));
    memory.move(range[0], range[8], pages);
    std::memset(range[8], 1, 8 * page);
    EXPECT_FALSE(readable(range[0]));
    EXPECT_LT(detail::process_footprint().data_bytes, held + mib);
    memory.unmap(range[8], pages);
    EXPECT_TRUE(memory.map(range[0], pages));
    memory.unmap(range[0], pages);
  }));
}

class HugePages : public testing::Test {
 public:
  void SetUp() override {
    if (!std::filesystem::exists("/sys/kernel/mm/transparent_hugepage"))
      GTEST_SKIP() << "the kernel has none";
  }

  /// A letter for each page: H where huge pages are advised, n where they are refused, and else a dot.
  static std::string advice_of(const void* at, std::size_t pages) {
    std::string letters(pages, '.');
    std::ifstream maps{"/proc/self/smaps"};
    detail::Span mapping;
    for (std::string line; std::getline(maps, line);) {
      if (line.find('-') < line.find(' ')) {
        mapping = {std::stoull(line, nullptr, 16), std::stoull(line.substr(line.find('-') + 1), nullptr, 16)};
      }
      for (std::size_t index = 0; index < pages && line.starts_with("VmFlags:"); ++index) {
        if (detail::address_of(at) + index * page - mapping.begin >= mapping.bytes()) continue;
        if (line.find(" hg") != std::string::npos) letters[index] = 'H';
        if (line.find(" nh") != std::string::npos) letters[index] = 'n';
      }
    }
    return letters;
  }

  static detail::Span bytes_at(const void* at, std::size_t bytes) {
    return {detail::address_of(at), detail::address_of(at) + bytes};
  }

  HostMemory& memory = new_host_memory({.largest_allocation = gib,
                                        .remapping = detail::probe_remapping(),
                                        .max_remapped_pages = 99,
                                        .max_advised_runs = 3});
  const Reservation range{memory, 12};
  static constexpr PageHandle plain{};
  static constexpr PageHandle large{.for_large_block = true};
};

TEST_F(HugePages, OnlyLargeBlocksAreAdvisedAndOnlyWithinTheBudget) {
  std::vector handles{plain, large, large, plain, large, plain, large, plain, large};
  for (int round = 0; round < 2; ++round) {
    ASSERT_TRUE(memory.map(range[0], handles));
    EXPECT_EQ(advice_of(range[0], 9), ".HH.H.H..");
    memory.unmap(range[0], handles);
  }
  for (const std::size_t pages : {1, 2}) {
    void* const block = memory.allocate(pages * page, 64);
    EXPECT_EQ(advice_of(block, pages), pages == 1 ? "." : "HH");
    memory.release(block, pages * page);
  }
}

TEST_F(HugePages, NeighboursCountAsOneRun) {
  std::vector handles(12, large);
  for (std::size_t index = 0; index < 12; ++index)
    ASSERT_TRUE(memory.map(range[index], {&handles[index], 1}));
  EXPECT_EQ(advice_of(range[0], 12), std::string(12, 'H'));
  memory.unmap(range[0], handles);
}

TEST_F(HugePages, AMoveGivesTheAdviceOfThePagesNewUse) {
  std::vector handles{large, large, plain, plain};
  ASSERT_TRUE(memory.map(range[0], handles));
  std::memset(range[0], 1, 4 * page);
  handles = {large, plain, large, plain};
  memory.move(range[0], range[6], handles);
  EXPECT_EQ(advice_of(range[0], 10), "......H.H.");
  EXPECT_FALSE(resident(range[7]));
  memory.unmap(range[6], handles);
}

TEST_F(HugePages, AdviceIsWithdrawnByPageAndPastTheBudgetByRun) {
  std::vector handles(8, large);
  handles[0] = plain;
  ASSERT_TRUE(memory.map(range[0], handles));
  memory.advice().withdraw(bytes_at(range[0], 1));
  memory.advice().withdraw(bytes_at(offset(range[3], page - 1), 2));
  EXPECT_EQ(advice_of(range[0], 8), ".HHnnHHH");
  memory.advice().withdraw(bytes_at(range[6], 1));
  EXPECT_EQ(advice_of(range[0], 8), ".HHnnnnn");
  memory.advice().advise(bytes_at(offset(range[4], 1), 3 * page));
  EXPECT_EQ(advice_of(range[0], 8), ".HHnnHHn");
  memory.unmap(range[0], handles);
}

TEST_F(HugePages, AnOptionTurnsThemOff) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto map_with_option = [&] {
    setenv("FOREBAY_OPTIONS", "system.huge_pages=off", 1);
    std::vector handles{large};
    const bool mapped = host_backend().memory(MemoryKind::device).map(range[0], handles);
    std::exit(mapped && advice_of(range[0], 1) == "." ? 0 : 1);
  };
  EXPECT_EXIT(map_with_option(), testing::ExitedWithCode(0), "");
}

/// A folder that stands in for /proc and /sys, of a machine with 8 GiB of which 6 are available.
struct Machine : testing::Test {
  Machine() { put("proc/meminfo", "MemTotal:  8388608 kB\nMemFree: 1 kB\nMemAvailable:  6291456 kB"); }
  ~Machine() override { std::filesystem::remove_all(root); }

  void put(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream{root / path} << text << '\n';
  }

  void expect_memory(std::size_t total, std::size_t free) const {
    EXPECT_EQ(detail::machine_memory(root).total_bytes, total);
    EXPECT_EQ(detail::machine_memory(root).free_bytes, free);
  }

  std::filesystem::path root = testing::TempDir() + "forebay-machine-" + std::to_string(getpid());
};

TEST_F(Machine, TheTightestGroupAboveTheProcessLimitsIt) {
  put("proc/self/cgroup", "0::/jobs/one");
  put("sys/fs/cgroup/jobs/one/memory.max", "max");
  expect_memory(8 * gib, 6 * gib);
  put("sys/fs/cgroup/jobs/memory.max", "1000000");
  put("sys/fs/cgroup/jobs/memory.current", "700000");
  put("sys/fs/cgroup/jobs/memory.stat", "anon 5\ninactive_file 100000\nactive_file 50000");
  expect_memory(1'000'000, 450'000);
  put("sys/fs/cgroup/jobs/memory.current", "2000000");
  expect_memory(1'000'000, 0);
}

TEST_F(Machine, AContainerHasItsLimitAtTheRootOfAVersionOneMount) {
  put("proc/self/cgroup", "5:cpu:/other\nnonsense\n4:memory:/docker/abc");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  expect_memory(8 * gib, 6 * gib);
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096");
  put("sys/fs/cgroup/memory/memory.usage_in_bytes", "96");
  expect_memory(4096, 4000);
}

TEST_F(Machine, OneRequestMayTakeAllMemoryAndSwapWhateverTheGroupsLimit) {
  put("proc/self/cgroup", "0::/");
  put("sys/fs/cgroup/memory.max", "1000000");
  EXPECT_EQ(detail::largest_request(root), 8 * gib);
  put("proc/meminfo", "MemTotal: 8388608 kB\nSwapTotal: 1048576 kB");
  EXPECT_EQ(detail::largest_request(root), 9 * gib);
}

TEST_F(Machine, MissingFilesHaveFallbacks) {
  EXPECT_GT(detail::machine_memory(root / "nothing").total_bytes, 0U);
  EXPECT_EQ(detail::mapping_limit(root), 65530U);
  EXPECT_EQ(detail::processor_name(root), "CPU");
  put("proc/sys/vm/max_map_count", "1048576");
  put("proc/cpuinfo", "model\t\t: 1\nmodel name\t: Fast Chip @ 3 GHz");
  EXPECT_EQ(detail::mapping_limit(root), 1048576U);
  EXPECT_EQ(detail::processor_name(root), "Fast Chip @ 3 GHz");
}

}  // namespace
}  // namespace forebay::test
