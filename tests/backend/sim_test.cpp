#include <sys/resource.h>

#include <cstring>
#include <span>

#include "backend/fixtures.hpp"
#include "base/span.hpp"
#include "support/random.hpp"

namespace forebay::test {
namespace {

using detail::sim_driver_calls;
using detail::sim_fail_call;
using detail::Span;

constexpr std::size_t system_page = 4 * kib;

std::size_t resident_bytes() {
  std::size_t pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages >> pages;
  return pages * system_page;
}

struct SimDevice : testing::TestWithParam<bool> {
  Backend& sim_of(std::size_t bytes) const {
    return new_sim({.memory = bytes, .strict = GetParam(), .virtual_memory = true});
  }

  Backend& sim = sim_of(8 * page);
  MemorySource& memory = sim.memory(MemoryKind::device);
  std::vector<PageHandle> pages = std::vector<PageHandle>(6);
};

INSTANTIATE_TEST_SUITE_P(Backend, SimDevice, testing::Bool(),
                         [](const auto& each) { return each.param ? "strict" : "open"; });

TEST_P(SimDevice, FreeMemoryIsWhatIsNeitherMappedNorAllocated) {
  const Reservation range{memory, 32};
  EXPECT_EQ(memory.info().free_bytes, 8 * page);
  void* small = memory.allocate(1, 1);
  ASSERT_TRUE(memory.map(range[0], pages));
  EXPECT_EQ(memory.info().free_bytes, 2 * page - 256);

  std::vector<PageHandle> more(2);
  EXPECT_FALSE(memory.map(range[6], more));
  EXPECT_EQ(memory.allocate(2 * page - 255, 1), nullptr);
  void* rest = memory.allocate(2 * page - 256, 1);
  memory.move(range[0], range[20], pages);
  EXPECT_EQ(memory.info().free_bytes, 0U);

  memory.release(small, 1);
  memory.release(rest, 2 * page - 256);
  memory.unmap(range[20], pages);
  EXPECT_EQ(memory.info().free_bytes, 8 * page);
  EXPECT_EQ(memory.info().total_bytes, 8 * page);
}

TEST_P(SimDevice, CommitsOnlyWhatIsTouched) {
  if (under_sanitizer()) GTEST_SKIP() << "a sanitizer commits shadow memory";
  Backend& large = sim_of(256 * gib);
  MemorySource& plenty = large.memory(MemoryKind::device);
  const std::size_t before = resident_bytes();
  pages.resize(8192);
  const Reservation range{plenty, pages.size()};
  ASSERT_TRUE(plenty.map(range[0], pages));
  void* block = plenty.allocate(200 * gib, 256);
  ASSERT_NE(block, nullptr);
  for (std::size_t index = 0; index < 100; ++index) {
    for (void* at : {range[index], offset(block, index * gib)}) large.fill(nullptr, {at, &large}, 1, 1);
  }
  large.synchronize(nullptr);
  EXPECT_LT(resident_bytes(), before + 32 * mib);
  plenty.release(block, 200 * gib);
  plenty.unmap(range[0], pages);
}

TEST_P(SimDevice, RefusesMisuseAsADriverDoes) {
  const Reservation range{memory, 8};
  PageHandle extra{};
  ASSERT_TRUE(memory.map(range[0], pages));
  EXPECT_ERROR(driver, memory.map(range[5], {&extra, 1}), "mapped there already");
  EXPECT_ERROR(driver, memory.map(range[8], {&extra, 1}), "reservation");
  EXPECT_ERROR(driver, memory.map(offset(range[6], 4096), {&extra, 1}), "whole pages");
  EXPECT_ERROR(driver, memory.move(range[0], range[7], {&extra, 1}), "handle");
  EXPECT_ERROR(driver, memory.unmap(range[1], pages), "not mapped there");
  EXPECT_ERROR(driver, memory.unreserve(range[0], 8 * page), "still mapped");
  EXPECT_ERROR(driver, memory.unreserve(range[0], page), "no reservation");
  EXPECT_ERROR(driver, memory.reserve(page + 1), "whole number of pages");
  EXPECT_ERROR(driver, memory.release(range[0], page), "no allocation");
  memory.unmap(range[0], pages);
  EXPECT_EQ(memory.info().free_bytes, 8 * page);
}

TEST_P(SimDevice, CopiesReachEveryOtherSimDevice) {
  Backend& peer = new_sim(strict_sim);
  const detail::Operand ours{memory.allocate(5000, 256), &sim};
  const detail::Operand theirs{peer.memory(MemoryKind::device).allocate(5000, 256), &peer};
  EXPECT_TRUE(sim.reaches(theirs));
  EXPECT_TRUE(peer.reaches(ours));
  EXPECT_EQ(host_backend().reaches(ours), !GetParam());
  std::vector<std::uint8_t> seen(5000);
  sim.fill(nullptr, theirs, 9, 5000);
  sim.copy(nullptr, ours, theirs, 5000);
  ASSERT_TRUE(peer.wait(nullptr, sim.record(nullptr)));
  peer.copy(nullptr, {.address = seen.data()}, ours, 5000);
  peer.synchronize(nullptr);
  EXPECT_TRUE(all_equal(seen.data(), 5000, 9));
}

TEST_P(SimDevice, AForkedChildIsRefusedAndCannotChangeTheParentsMemory) {
  const detail::Operand block{memory.allocate(system_page, system_page), &sim};
  sim.fill(nullptr, block, 1, system_page);
  // The fork comes while a launch has the block open.
  const Gate gate;
  sim.launch(nullptr, gate.barrier(), {{block.address, system_page}});
  gate.await_arrival();
  EXPECT_TRUE(passes_in_child([&] {
    EXPECT_EQ(readable(block.address), !GetParam());
    if (!GetParam()) std::memset(block.address, 2, system_page);
    EXPECT_ERROR(invalid_state, sim.fill(nullptr, block, 2, system_page), "forked child");
    EXPECT_ERROR(invalid_state, sim.launch(nullptr, gate.barrier(), {}), "forked child");
    EXPECT_ERROR(invalid_state, memory.release(block.address, system_page), "forked child");
    EXPECT_ERROR(invalid_state, memory.allocate(1, 1), "forked child");
    EXPECT_NE(memory.info().total_bytes, 0U);
  }));
  EXPECT_TRUE(all_equal(block.address, system_page, 1));
}

TEST_P(SimDevice, HundredsWorkUnderLimitsOnAddressesAndFiles) {
  if (under_sanitizer()) GTEST_SKIP() << "a sanitizer needs more addresses than the limit allows";
  EXPECT_TRUE(passes_in_child([&] {
    for (const auto& [resource, most] : {std::pair{RLIMIT_AS, 8 * gib}, {RLIMIT_NOFILE, 64}}) {
      const rlimit limit{most, most};
      ASSERT_EQ(setrlimit(resource, &limit), 0);
    }
    const Gate gate;
    std::vector<Backend*> devices(500);
    for (Backend*& device : devices) {
      device = &sim_of(16 * gib);
      void* block = device->memory(MemoryKind::device).allocate(1000, 256);
      ASSERT_NE(block, nullptr);
      device->call(nullptr, gate.barrier());
      device->fill(nullptr, {block, device}, 1, 1000);
    }
    MemorySource& last = devices.back()->memory(MemoryKind::device);
    EXPECT_EQ(last.reserve(16 * gib), nullptr);
    EXPECT_EQ(last.allocate(12 * gib, 256), nullptr);
    EXPECT_EQ(last.info().free_bytes, 16 * gib - 1024);
    gate.open();
    for (Backend* device : devices) device->synchronize(nullptr);
  }));
}

TEST(SimBackend, WithoutVirtualMemoryGivesWholeAllocationsOnly) {
  Backend& sim = new_sim({.memory = gib});
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::pinned}) {
    MemorySource& memory = sim.memory(kind);
    EXPECT_FALSE(memory.abilities().virtual_memory);
    EXPECT_ERROR(unsupported, memory.reserve(page));
    void* block = memory.allocate(page, page);
    ASSERT_NE(block, nullptr);
    memory.release(block, page);
  }
}

TEST(SimBackend, OnlyTheChosenCallFailsAndOnlyOnce) {
  Backend& sim = new_sim();
  EXPECT_EQ(sim_driver_calls(sim), 0U);
  sim_fail_call(sim, 3);
  new_sim().synchronize(nullptr);
  sim.synchronize(nullptr);
  sim.synchronize(nullptr);
  EXPECT_ERROR(driver, sim.synchronize(nullptr), "synchronize stream", "fail_call");
  sim.synchronize(nullptr);
  sim_fail_call(sim, 1);
  sim_fail_call(sim, 0);
  sim.synchronize(nullptr);
  EXPECT_EQ(sim_driver_calls(sim), 5U);
}

TEST(SimBackend, EveryStreamCallIsCountedAndFailsWithoutEffect) {
  Backend& sim = new_sim();
  const auto event = sim.record(nullptr);
  char bytes[2]{};
  const std::function<void()> calls[]{
      [&] { static_cast<void>(sim.create_stream()); },
      [&] { static_cast<void>(sim.accept_stream(nullptr)); },
      [&] { static_cast<void>(sim.stream_id(nullptr)); },
      [&] { static_cast<void>(sim.record(nullptr)); },
      [&] { static_cast<void>(sim.wait(nullptr, event)); },
      [&] { static_cast<void>(event->done()); },
      [&] { event->synchronize(); },
      [&] { sim.call(nullptr, [&] { bytes[0] = 1; }); },
      [&] { sim.launch(nullptr, [&] { bytes[0] = 1; }, {}); },
      [&] { sim.fill(nullptr, {.address = bytes}, 1, 1); },
      [&] { sim.copy(nullptr, {.address = bytes}, {.address = bytes + 1}, 1); },
  };
  bytes[1] = 1;
  for (const auto& call : calls) {
    sim_fail_call(sim, 1);
    EXPECT_TRUE(fails_with(ErrorCode::driver, call)) << "call " << &call - calls;
  }
  EXPECT_EQ(sim_driver_calls(sim), 1 + std::size(calls));
  sim.synchronize(nullptr);
  EXPECT_EQ(bytes[0], 0);
}

TEST(SimBackend, AFailedCallThatTakesMemoryLooksLikeAFullDevice) {
  Backend& sim = new_sim();
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::pinned}) {
    MemorySource& memory = sim.memory(kind);
    const Reservation range{memory, 2};
    PageHandle handle{};
    const auto failing = [&]() -> MemorySource& {
      sim_fail_call(sim, 1);
      return memory;
    };
    EXPECT_EQ(failing().allocate(1, 1), nullptr);
    EXPECT_EQ(failing().reserve(page), nullptr);
    EXPECT_FALSE(failing().map(range[0], {&handle, 1}));

    void* block = memory.allocate(1, 1);
    ASSERT_TRUE(memory.map(range[0], {&handle, 1}));
    EXPECT_ERROR(driver, failing().info());
    EXPECT_ERROR(driver, failing().release(block, 1));
    EXPECT_ERROR(driver, failing().move(range[0], range[1], {&handle, 1}));
    EXPECT_ERROR(driver, failing().unmap(range[0], {&handle, 1}));
    memory.release(block, 1);
    memory.unmap(range[0], {&handle, 1});
    EXPECT_ERROR(driver, failing().unreserve(range[0], 2 * page));
  }
  EXPECT_EQ(sim.memory(MemoryKind::device).info().free_bytes, open_sim.memory);
}

struct StrictSim : testing::Test {
  static constexpr std::size_t bytes = 64 * mib;

  ~StrictSim() override { memory.release(block, bytes); }

  [[nodiscard]] void* at(std::size_t index) const { return offset(block, index * system_page); }

  /// "+" for each of the first system pages that the host can read, and "-" for each that it cannot.
  [[nodiscard]] std::string access() const {
    std::string marks;
    for (std::size_t index = 0; index < 6; ++index) marks += readable(at(index)) ? '+' : '-';
    return marks;
  }

  Backend& sim = new_sim(strict_sim);
  MemorySource& memory = sim.memory(MemoryKind::device);
  void* block = memory.allocate(bytes, 256);
};

TEST_F(StrictSim, ALaunchOpensItsRangesOnlyWhileItRuns) {
  const Gate gate{sim, nullptr};
  std::uint8_t on_host[2]{};
  sim.fill(nullptr, {block, &sim}, 4, 6 * system_page);
  const auto kernel = [&] {
    EXPECT_EQ(access(), "-++-+-");
    *static_cast<std::uint8_t*>(at(4)) += *static_cast<std::uint8_t*>(at(2));
  };
  sim.launch(nullptr, kernel, {{at(4), 1}, {offset(at(1), 4000), 100}, {at(0), 0}, {on_host, 2}});
  sim.copy(nullptr, {.address = on_host}, {at(4), &sim}, 2);
  EXPECT_EQ(access(), "------");
  gate.open();
  sim.synchronize(nullptr);
  EXPECT_EQ(access(), "------");
  EXPECT_EQ(on_host[0], 8);
  EXPECT_EQ(on_host[1], 4);
}

TEST_F(StrictSim, APageStaysOpenUntilItsLastLaunchEnds) {
  Backend& peer = new_sim();
  const Gate first;
  const Gate second;
  sim.launch(nullptr, first.barrier(), {{at(0), 5 * system_page}});
  peer.launch(nullptr, second.barrier(), {{at(2), 1}, {at(4), 2 * system_page}});
  first.await_arrival();
  second.await_arrival();
  EXPECT_EQ(access(), "++++++");
  first.open();
  sim.synchronize(nullptr);
  EXPECT_EQ(access(), "--+-++");
  second.open();
  peer.synchronize(nullptr);
  EXPECT_EQ(access(), "------");
}

TEST_F(StrictSim, ALaunchOfThousandsOfRangesTakesBoundedKernelMappings) {
  std::vector<Range> ranges;
  for (std::size_t index = 0; index < 8000; ++index) ranges.push_back({at(2 * index), 1});
  const std::size_t before = kernel_mappings();
  const auto kernel = [&] {
    EXPECT_LT(kernel_mappings(), before + 2200);
    EXPECT_TRUE(std::ranges::all_of(ranges, readable, &Range::data));
  };
  sim.launch(nullptr, kernel, ranges);
  sim.synchronize(nullptr);
  EXPECT_EQ(access(), "------");
}

TEST_F(StrictSim, ReleasedAllocationsGiveTheirMemoryAndChunksBack) {
  if (under_sanitizer()) GTEST_SKIP() << "a sanitizer commits shadow memory";
  sim.fill(nullptr, {block, &sim}, 1, 1);
  sim.synchronize(nullptr);
  const std::size_t mappings = kernel_mappings();
  std::vector<void*> blocks(40);
  for (void*& each : blocks) each = memory.allocate(16 * mib, 256);
  sim.fill(nullptr, {blocks[1], &sim}, 1, 16 * mib);
  sim.synchronize(nullptr);
  const std::size_t touched = resident_bytes();
  memory.release(blocks[1], 16 * mib);
  EXPECT_LT(resident_bytes(), touched - 12 * mib);
  blocks.erase(blocks.begin() + 1);
  for (void* each : blocks) memory.release(each, 16 * mib);
  EXPECT_LE(kernel_mappings(), mappings + 6);
}

TEST(Spans, MergingAndSubtractingAgreeWithSetsOfBits) {
  const auto bits_of = [](const std::vector<Span>& spans) {
    std::uint64_t bits = 0;
    for (const Span each : spans) bits |= (std::uint64_t{1} << each.end) - (std::uint64_t{1} << each.begin);
    return bits;
  };
  Random random{first_seed()};
  for (int round = 0; round < 2000; ++round) {
    std::vector<Span> sides[2];
    for (std::size_t count = random.below(12); count > 0; --count) {
      const std::size_t start = random.below(40);
      random.pick(sides).push_back({start, start + 1 + random.below(12)});
    }
    const auto rest = detail::without(detail::merged(sides[0]), detail::merged(sides[1]));
    ASSERT_EQ(bits_of(rest), bits_of(sides[0]) & ~bits_of(sides[1]));
    ASSERT_TRUE(rest == detail::merged(rest));
  }
}

}  // namespace
}  // namespace forebay::test
