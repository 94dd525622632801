#include <unistd.h>

#include <future>
#include <latch>

#include "managed/fixture.hpp"

namespace forebay::test {
namespace {

/// Each cycle is formed once by the fault, and where the order can be forced, once by the other wait.
class Deadlocks : public Paging {
 public:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    Paging::SetUp();
  }

  static void await_faults(const Managed& memory, std::uint64_t count = 1) {
    while (memory.stats().faults < count) std::this_thread::yield();
  }

  static std::function<void()> toucher(const Managed& memory) {
    return [&] { memory.write(0, 1); };
  }

  /// For a death test: never returns, and is no wait that Forebay knows of.
  static void sleep_for_good() {
    for (;;) pause();
  }

  /// Runs `action` in a scope that the stream has reached.
  void in_scope(const Managed& memory, const std::function<void()>& action) const {
    const managed::Scope scope{memory.data, 1, Access::write, stream};
    stream.synchronize();
    action();
  }

  Stream other{device};
  /// A launch that declares this is taken at its word, so no scope waits for it.
  char unrelated{};
};
INSTANTIATE_TEST_SUITE_P(, Deadlocks, testing::Values(Trap::userfaultfd, Trap::protection), trap_name);

TEST_P(Deadlocks, TheScopesOwnThreadAborts) {
  const Managed memory = allocate(small_page);
  EXPECT_DEATH(in_scope(memory, toucher(memory)),
               "deadlock.*byte 0 of.*the thread that holds it.*data\\(\\)");
}

TEST_P(Deadlocks, AFunctionInsideTheScopeAborts) {
  const Managed memory = allocate(small_page);
  const auto program = [&] {
    in_scope(memory, [&] { stream.call(toucher(memory)); });
    sleep_for_good();
  };
  EXPECT_DEATH(program(), "deadlock.*queued inside the scope");
}

TEST_P(Deadlocks, AFunctionThatTheScopesStreamWaitsForAborts) {
  const Managed memory = allocate(small_page);
  const auto fault_first = [&] {
    in_scope(memory, [&] {
      other.launch(toucher(memory), {}, {});
      await_faults(memory);
      stream.wait(other.record());
    });
    sleep_for_good();
  };
  EXPECT_DEATH(fault_first(), "deadlock.*a function on another stream");

  const auto chain_first = [&] {
    const Stream on_host{host};
    sim::Hold hold{on_host};
    in_scope(memory, [&] {
      on_host.call(toucher(memory));
      on_second.wait(on_host.record());
      other.wait(on_second.record());
      stream.wait(other.record());
    });
    hold.release();
    sleep_for_good();
  };
  EXPECT_DEATH(chain_first(), "deadlock.*a function on another stream");
}

TEST_P(Deadlocks, AChainThroughTheOrderOfTwoScopesAborts) {
  const Managed touched = allocate(small_page);
  const Managed shared = allocate(small_page);
  const auto program = [&] {
    in_scope(touched, [&] {
      other.launch(toucher(touched), {{&unrelated, 1}}, {});
      fill(shared.data, 1, 1, other);
      // No event says so, but this starts only after the fill.
      increment(shared.data, 1, stream);
    });
    sleep_for_good();
  };
  EXPECT_DEATH(program(), "deadlock.*needs the pages of an earlier scope");
}

TEST_P(Deadlocks, AChainThroughAPoolsReuseOfMemoryAborts) {
  const Managed memory = allocate(small_page);
  const auto program = [&] {
    const Pool pool{device, {.limit = 8 * mib}};
    void* block = pool.allocate(8 * mib, other);
    in_scope(memory, [&] {
      other.call(toucher(memory));
      pool.free(block, other);
      static_cast<void>(pool.allocate(8 * mib, stream));
    });
    sleep_for_good();
  };
  EXPECT_DEATH(program(), "deadlock.*a function on another stream");
}

TEST_P(Deadlocks, ThreadsThatTouchEachOthersScopesAbort) {
  const auto ring = [&](std::size_t threads) {
    const Managed memory = allocate(threads * small_page);
    std::latch opened{static_cast<std::ptrdiff_t>(threads)};
    on_threads(threads, [&](std::size_t thread) {
      const managed::Scope scope{memory.page(thread), 1, Access::write, stream};
      opened.arrive_and_wait();
      memory.write((thread + 1) % threads * small_page, 1);
    });
  };
  EXPECT_DEATH(ring(2), "deadlock.*holds it in an open scope.*holds it in an open scope");
  EXPECT_DEATH(ring(3), "deadlock(.*holds it in an open scope){3}");
}

TEST_P(Deadlocks, AScopesThreadThatWaitsForTheFunctionAborts) {
  const Managed memory = allocate(small_page);
  const auto program = [&](const std::function<void()>& wait) {
    in_scope(memory, [&] {
      other.call(toucher(memory));
      await_faults(memory);
      wait();
    });
  };
  const char* const why = "deadlock.*the thread that holds it.*is synchronising";
  EXPECT_DEATH(program([&] { other.synchronize(); }), why);
  EXPECT_DEATH(program([&] { other.record().synchronize(); }), why);
  EXPECT_DEATH(program([&] { device.synchronize(); }), why);
  EXPECT_DEATH(program([&] { host.default_stream().wait(other.record()); }), why);
  const auto through_an_event = [&] {
    on_second.wait(other.record());
    on_second.synchronize();
  };
  EXPECT_DEATH(program(through_an_event), why);

  const auto wait_first = [&] {
    lag(other);
    other.call(toucher(memory));
    other.synchronize();
  };
  EXPECT_DEATH(in_scope(memory, wait_first), why);
}

TEST_P(Deadlocks, WaitsThatStopShortOfTheFunctionGoOn) {
  const Managed memory = allocate(small_page);
  sim::Hold hold{on_second};
  const Event held = on_second.record();
  in_scope(memory, [&] {
    lag(other);
    const Event before = other.record();
    other.call([&] { memory.write(0, static_cast<std::uint8_t>(memory.read(0) + 10)); });
    stream.wait(before);
    await_faults(memory);
    before.synchronize();
    stream.synchronize();
    increment(memory.data, 1, stream);
    stream.wait(held);
  });
  // This comes after the scope's end, which is still queued.
  stream.wait(other.record());
  auto releaser = std::async(std::launch::async, [&] {
    let_run(stream);
    hold.release();
  });
  stream.synchronize();
  EXPECT_EQ(memory.read(0), 11);
}

TEST_P(Deadlocks, AChainOfThreadsThatHasAnEndGoesOn) {
  const Managed memory = allocate(2 * small_page);
  std::future<std::uint8_t> middle;
  in_scope(memory, [&] {
    middle = std::async(std::launch::async, [&] {
      const managed::Scope scope{memory.page(1), 1, Access::write, on_second};
      other.call([&] { memory.write(small_page, 2); });
      return memory.read(0);
    });
    await_faults(memory, 2);
    increment(memory.data, 1, stream);
  });
  EXPECT_EQ(middle.get(), 1);
  other.synchronize();
  EXPECT_EQ(memory.read(small_page), 2);
}

TEST_P(Deadlocks, ACallInTheWaitCycleIsRefusedAndTheProgramGoesOn) {
  const Managed memory = allocate(2 * small_page);
  for (const bool fault_first : {true, false}) {
    const std::uint64_t faults = memory.stats().faults;
    std::latch opened{1};
    std::future<void> toucher;
    in_scope(memory, [&] {
      toucher = std::async(std::launch::async, [&] {
        const managed::Scope scope{memory.page(1), 1, Access::write, other};
        opened.count_down();
        if (!fault_first) std::this_thread::sleep_for(std::chrono::milliseconds{20});
        memory.write(0, 1);
      });
      opened.wait();
      if (fault_first) await_faults(memory, faults + 1);
      EXPECT_ERROR(invalid_state, use(memory.page(1), 1, Access::read, on_second), "waiting for this one");
    });
    toucher.get();
  }
}

TEST_P(Deadlocks, AScopeBehindAFunctionThatWaitsForItsThreadIsRefused) {
  const Managed memory = allocate(2 * small_page);
  for (const bool fault_first : {true, false}) {
    const std::uint64_t faults = memory.stats().faults;
    in_scope(memory, [&] {
      if (!fault_first) lag(other);
      other.call(toucher(memory));
      if (fault_first) await_faults(memory, faults + 1);
      on_second.wait(other.record());
      for (const Stream& behind : {other, on_second}) {
        EXPECT_ERROR(invalid_state, increment(memory.page(1), 1, behind), "queued before it");
      }
    });
    for (const Stream& each : {other, on_second}) each.synchronize();
  }
  increment(memory.data, memory.bytes, other);
  EXPECT_EQ(memory.read(0) + memory.read(small_page), 3);
}

TEST_P(Deadlocks, ALaunchThatLeavesARangeOutOfWhatItDeclaresAbortsAheadOfAScope) {
  const Managed memory = allocate(small_page);
  const auto program = [&] {
    {
      const sim::Hold hold{stream};
      stream.launch(toucher(memory), {{&unrelated, 1}}, {});
      increment(memory.data, 1, stream);
    }
    sleep_for_good();
  };
  EXPECT_DEATH(program(), "deadlock.*ahead of it.*declare the range");
}

TEST_P(Deadlocks, RoomThatCouldNeverComeIsOutOfMemory) {
  const Managed memory = allocate(3 * small_page);
  managed::set_limit(device, 2 * small_page);
  in_scope(memory, [&] {
    other.launch(toucher(memory), {{&unrelated, 1}}, {});
    increment(memory.page(1), 1, other);
    EXPECT_ERROR(out_of_memory, use(memory.page(2), 1, Access::read, stream));
  });
  use(memory.page(2), 1, Access::read, stream);
  other.synchronize();
  EXPECT_EQ(memory.read(0) + memory.read(small_page), 2);
}

// Under userfaultfd one thread's fault wakes the others on its page, whose reports then arrive late.
TEST_P(Deadlocks, LateReportsFromThreadsThatTakeTurnsNeverAbort) {
  constexpr std::size_t threads = 3;
  constexpr std::uint8_t rounds = 60;
  const Managed memory = allocate(small_page);
  on_threads(threads, [&](std::size_t thread) {
    const Stream own{device};
    for (std::uint8_t round = 0; round < rounds; ++round) {
      memory.write(1 + thread, static_cast<std::uint8_t>(memory.read(1 + thread) + 1));
      increment(memory.data, 1, stream);
      own.call([&] { static_cast<void>(memory.read(0)); });
      own.synchronize();
    }
  });
  EXPECT_EQ(memory.read(0), threads * rounds);
  EXPECT_TRUE(all_equal(memory.data + 1, threads, rounds));
}

PAGING_SUITE(OpenScopes, Trap::userfaultfd, Trap::protection, Trap::none);

TEST_P(OpenScopes, OfTwoThreadsThatWantEachOthersOneIsRefused) {
  const Managed memory = allocate(2 * small_page);
  std::latch opened{2};
  std::atomic<int> refused = 0;
  on_threads(2, [&](std::size_t thread) {
    const managed::Scope scope{memory.page(thread), 1, Access::write, stream};
    opened.arrive_and_wait();
    const auto want = [&] { increment(memory.page(1 - thread), 1, on_second); };
    if (fails_with(ErrorCode::invalid_state, want)) ++refused;
  });
  EXPECT_EQ(refused, 1);
}

}  // namespace
}  // namespace forebay::test
