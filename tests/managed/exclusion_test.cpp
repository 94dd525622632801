#include <unistd.h>

#include <future>
#include <latch>

#include "managed/fixture.hpp"

namespace forebay::test {
namespace {

PAGING_SUITE(Exclusion, Trap::userfaultfd, Trap::protection);
PAGING_SUITE(SharedPages, Trap::userfaultfd, Trap::protection, Trap::none);
PAGING_SUITE(Untrapped, Trap::none);

/// What any thread may do to a byte without a fault, as a system call finds: "", "r" or "rw".
std::string rights_to(std::uint8_t* byte) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) return "no pipe";
  std::string rights;
  if (write(ends[1], byte, 1) == 1) rights = read(ends[0], byte, 1) == 1 ? "rw" : "r";
  for (const int each : ends) close(each);
  return rights;
}

/// A function that stops in the middle, with a scope that increments two pages held back behind it.
struct FunctionBeforeScope {
  FunctionBeforeScope(const Managed& memory, const Stream& stream,
                      const std::function<void(std::function<void()>)>& queue) {
    const sim::Hold first{stream};
    queue([this] {
      halfway.count_down();
      go_on.wait();
    });
    returned = stream.record();
    hold.emplace(stream);
    Paging::increment(memory.data, 2 * small_page, stream);
  }

  void finish() {
    go_on.count_down();
    returned->synchronize();
  }

  std::latch halfway{1};
  std::latch go_on{1};
  std::optional<Event> returned;
  std::optional<sim::Hold> hold;
};

void expect_reader_waits_for(sim::Hold& hold, const Managed& memory, int value) {
  const std::uint64_t faults = memory.stats().faults;
  auto seen = std::async(std::launch::async, [&] { return memory.read(0); });
  while (memory.stats().faults == faults &&
         seen.wait_for(std::chrono::milliseconds{1}) != std::future_status::ready) {
  }
  hold.release();
  EXPECT_EQ(seen.get(), value);
}

TEST_P(Exclusion, AnEarlierCallbackOpensOnlyWhatItTouchesAndOnlyWhileItRuns) {
  const Managed memory = allocate(2 * small_page);
  std::memset(memory.data, 1, memory.bytes);
  FunctionBeforeScope work{memory, stream, [&](const std::function<void()>& pause) {
                             stream.call([&, pause] {
                               memory.write(0, 10);
                               pause();
                             });
                           }};
  work.halfway.wait();
  EXPECT_EQ(rights_to(memory.page(1)), "");
  // This is the gap that remains, and it loses nothing.
  memory.write(1, 20);
  work.finish();
  EXPECT_EQ(rights_to(memory.page(0)), "");
  expect_reader_waits_for(*work.hold, memory, 11);
  EXPECT_EQ(memory.read(1), 21);
}

TEST_P(Exclusion, AnEarlierLaunchOpensWhatItDeclaresAndOnlyWhileItRuns) {
  for (const bool writes : {true, false}) {
    const Managed memory = allocate(2 * small_page);
    std::memset(memory.data, 1, memory.bytes);
    const std::vector<Range> none;
    const std::vector<Range> first{{memory.data, 1}};
    FunctionBeforeScope work{memory, stream, [&](const std::function<void()>& pause) {
                               stream.launch(pause, writes ? none : first, writes ? first : none);
                             }};
    work.halfway.wait();
    EXPECT_EQ(rights_to(memory.page(0)), writes ? "rw" : "r");
    EXPECT_EQ(rights_to(memory.page(1)), "");
    work.finish();
    EXPECT_EQ(rights_to(memory.page(0)), "");
    expect_reader_waits_for(*work.hold, memory, 2);
  }
}

TEST_P(Exclusion, ALaunchOnTheHostsOwnStreamsIsClosedAfterToo) {
  const Managed memory = allocate(small_page);
  memory.write(0, 1);
  const Stream on_host{host};
  const sim::Hold hold{stream};
  {
    const sim::Hold first{on_host};
    on_host.launch([&] { memory.write(0, 10); }, {}, {{memory.data, 1}});
    increment(memory.data, 1, stream);
  }
  on_host.synchronize();
  EXPECT_EQ(rights_to(memory.data), "");
}

TEST_P(Exclusion, ACallbackQueuedAfterTheScopeWaitsLikeAnyThread) {
  const Managed memory = allocate(small_page);
  memory.write(0, 1);
  sim::Hold hold{stream};
  increment(memory.data, 1, stream);
  int seen = 0;
  on_second.call([&] { seen = memory.read(0); });
  while (memory.stats().faults == 0) std::this_thread::yield();
  hold.release();
  on_second.synchronize();
  EXPECT_EQ(seen, 2);
}

TEST_P(Exclusion, ReadingAReadMostlyPageDoesNotOpenItForWriting) {
  const Managed memory = allocate(small_page);
  increment(memory.data, 1, stream);
  stream.synchronize();
  managed::set_limit(device, 0);
  managed::advise(memory.data, 1, Advice::set_read_mostly);
  const sim::Hold hold{on_second};
  const managed::Scope scope{memory.data, 1, Access::read, on_second};
  EXPECT_EQ(memory.read(0), 1);
  EXPECT_EQ(rights_to(memory.data), "r");
}

TEST_P(SharedPages, ALaunchReadsBesideAScopeThatReads) {
  const Managed memory = allocate(small_page);
  memory.write(0, 5);
  const managed::Scope scope{memory.data, 1, Access::read, stream};
  int seen = 0;
  stream.launch([&] { seen = memory.read(0); }, {{memory.data, 1}}, {});
  stream.synchronize();
  EXPECT_EQ(seen, 5);
}

TEST_P(Untrapped, AScopeSeesWhatTheHostWroteBesideAnother) {
  for (const Access first_use : {Access::read, Access::write}) {
    const Managed memory = allocate(2 * small_page);
    {
      const managed::Scope first{memory.data, 8, first_use, stream};
      if (first_use == Access::write) fill(first.data(), 3, 8, stream);
      stream.synchronize();
      memory.write(8, 7);
      const managed::Scope beside{memory.data + 7, 2, Access::read, stream};
      EXPECT_TRUE(holds(beside.data(), 1, first_use == Access::write ? 3 : 0, stream));
      EXPECT_TRUE(holds(beside.data<char>() + 1, 1, 7, stream));
      if (first_use == Access::write) continue;
      memory.write(9, 8);
      const managed::Scope wider{memory.data + 9, small_page, Access::read, stream};
      EXPECT_TRUE(holds(wider.data(), 1, 8, stream));
    }
    stream.synchronize();
  }
}

TEST_P(Untrapped, ACopyBesideAScopeKeepsWhatTheHostWrote) {
  const Managed memory = allocate(small_page);
  const managed::Scope reader{memory.data, 8, Access::read, stream};
  increment(memory.data + 8, 1, stream);
  stream.synchronize();
  memory.write(9, 7);
  std::array<std::uint8_t, 2> seen{};
  copy(seen.data(), memory.data + 8, 2, stream);
  stream.synchronize();
  EXPECT_EQ(seen, (std::array<std::uint8_t, 2>{1, 7}));
  EXPECT_EQ(memory.read(9), 7);
}

}  // namespace
}  // namespace forebay::test
