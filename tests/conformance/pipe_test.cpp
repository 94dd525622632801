#include <forebay/pipe_layout.h>

#include <array>
#include <numeric>
#include <optional>
#include <vector>

#include "support/fixtures.hpp"
#include "support/packets.hpp"
#include "support/streams.hpp"

namespace forebay::test {
namespace {

CONFORMANCE_SUITE(Pipes, pool_targets());

bool only_kernels_reach(const Conformance& test) {
  return test.pool.memory() == MemoryKind::device && !test.device.abilities().launch;
}

TEST_P(Pipes, HoldsExactlyItsCapacityInOrderLapAfterLap) {
  for (const unsigned capacity : {1U, 5U, 64U, 1000U}) {
    const Pipe<unsigned> pipe{pool, capacity, stream};
    EXPECT_EQ(pipe.capacity(), capacity);
    EXPECT_EQ(drained(pipe, stream), Numbers{});
    for (unsigned lap = 0; lap < 4; ++lap) {
      EXPECT_EQ(pipe.fill(numbers(lap, capacity + 3), stream), capacity);
      EXPECT_EQ(pipe.size(), capacity);
      EXPECT_EQ(pipe.fill(numbers(0, 1), other), 0U);
      EXPECT_EQ(drained(pipe, other), numbers(lap, capacity));
      EXPECT_EQ(pipe.size(), 0U);
    }
  }
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_P(Pipes, PacketsOfAnySizeSurviveTheEndOfTheRing) {
  for (const std::size_t bytes : {1U, 3U, 1024U, 5000U}) {
    const AnyPipe pipe{pool, bytes, 4, stream};
    std::vector<std::uint8_t> sent(3 * bytes);
    std::vector<std::uint8_t> seen(sent.size());
    for (std::uint8_t round = 0; round < 3; ++round) {
      std::iota(sent.begin(), sent.end(), round);
      ASSERT_EQ(pipe.fill(sent.data(), 3, stream), 3U);
      ASSERT_EQ(pipe.drain(seen.data(), 1, stream), 1U);
      ASSERT_EQ(pipe.drain(seen.data() + bytes, SIZE_MAX, stream), 2U);
      EXPECT_EQ(seen, sent);
    }
  }
}

TEST_P(Pipes, ItsStorageIsOneLabelledBlockOfThePool) {
  std::optional<Pipe<double>> pipe;
  {
    const LabelScope label{"frames"};
    pipe.emplace(pool, 1000, stream);
  }
  ASSERT_EQ(pool.blocks().size(), 1U);
  EXPECT_EQ(pool.blocks()[0].label, "frames");
  EXPECT_EQ(pool.blocks()[0].base, pipe->range().data);
  EXPECT_LE(pipe->range().bytes, 1024 * sizeof(double) + FOREBAY_PIPE_HEADER_BYTES);
  EXPECT_TRUE(pipe->device() == device && pipe->stream() == stream);
  pipe.reset();
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_P(Pipes, FillAndDrainFollowTheStreamsEarlierWork) {
  const Pipe<unsigned> pipe{pool, 8, stream};
  Numbers late(8);
  lag(stream);
  stream.call([&] { std::iota(late.begin(), late.end(), 7U); });
  EXPECT_EQ(pipe.fill(late, stream), 8U);
  EXPECT_EQ(drained(pipe, stream), numbers(7, 8));
}

TEST_P(Pipes, ItIsNotOverwrittenByTheLastOwnerOfItsBlock) {
  void* const block = pool.allocate(Pipe<unsigned>{pool, 64, stream}.range().bytes, stream);
  lag(stream);
  forebay::fill(block, 0xff, forebay::find(block)->bytes, stream);
  pool.free(block, stream);
  const Pipe<unsigned> pipe{pool, 64, stream};
  EXPECT_EQ(pipe.fill(numbers(0, 64), other), 64U);
  EXPECT_EQ(drained(pipe, stream), numbers(0, 64));
}

TEST_P(Pipes, AClosedOneTakesNoMoreAndGivesWhatItHas) {
  const Pipe<unsigned> pipe{pool, 8, stream};
  EXPECT_EQ(pipe.fill(numbers(0, 3), stream), 3U);
  EXPECT_FALSE(pipe.closed());
  pipe.close();
  EXPECT_TRUE(pipe.closed() && !pipe.finished());
  EXPECT_EQ(pipe.fill(numbers(3, 1), stream), 0U);
  EXPECT_EQ(drained(pipe, stream), numbers(0, 3));
  EXPECT_TRUE(pipe.finished());
}

TEST_P(Pipes, AFillIsRefusedIfItClosesWhileTheFillWaits) {
  const Pipe<unsigned> pipe{pool, 8, stream};
  lag(other);
  other.call([&] { pipe.close(); });
  EXPECT_EQ(pipe.fill(numbers(0, 3), other), 0U);
  EXPECT_TRUE(pipe.finished());
}

TEST_P(Pipes, ThreadsMayFillAndDrainAtOnce) {
  constexpr unsigned each = 20;
  const Pipe<unsigned> pipe{pool, 3 * each, stream};
  std::array<Numbers, 4> seen;
  on_threads(3, [&](std::size_t thread) {
    const Stream own{device};
    for (unsigned step = 0; step < each; ++step) {
      EXPECT_EQ(pipe.fill(numbers(static_cast<unsigned>(thread) * each + step, 1), own), 1U);
      if (unsigned one = 0; step % 2 == 0 && pipe.drain({&one, 1}, own) == 1) seen[thread].push_back(one);
    }
  });
  seen[3] = drained(pipe, stream);
  EXPECT_TRUE(each_once(seen, 3 * each));
}

TEST_P(Pipes, LaunchesOnTwoStreamsOverlapThroughIt) {
  if (!device.abilities().launch) GTEST_SKIP() << "this device has no launch";
  constexpr unsigned total = 5000;
  const Pipe<unsigned> pipe{pool, 10, stream};
  EXPECT_EQ(pipe.fill(numbers(0, 10), stream), 10U);
  Numbers seen;
  other.launch(
      [&] {
        while (seen.size() < total - 5) {
          for (const unsigned number : pipe.reserve_read(5)) seen.push_back(number);
        }
      },
      {}, {pipe.range()});
  stream.launch([&] { pipe.write(numbers(10, total - 10)); }, {}, {pipe.range()});
  other.wait(stream.record());
  EXPECT_EQ(drained(pipe, other), numbers(total - 5, 5));
  EXPECT_EQ(seen, numbers(0, total - 5));
}

TEST_P(Pipes, TheHostIsToldWhenItCannotTouchThePackets) {
  const Pipe<unsigned> pipe{pool, 8, stream};
  if (only_kernels_reach(*this)) {
    EXPECT_ERROR(unsupported, pipe.try_write(1), "fill", device.name());
    EXPECT_ERROR(unsupported, pipe.reserve_read(1), "drain");
    EXPECT_EQ(pipe.device_ring(), pipe.range().data);
    return;
  }
  EXPECT_ERROR(invalid_argument, pipe.device_ring(), "device memory");
  if (pool.memory() == MemoryKind::pinned || device.abilities().host_accessible) {
    EXPECT_TRUE(pipe.try_write(1));
    EXPECT_EQ(drained(pipe, stream), Numbers{1});
    return;
  }
  EXPECT_ERROR(invalid_state, pipe.try_write(1), "sim.strict", "fill");
  stream.launch([&] { (void)pipe.try_read(); }, {}, {});
  EXPECT_ERROR(callback, stream.synchronize(), "declares");
}

TEST_P(Pipes, TheHostFollowsAKernelsCountersPastTheirWrap) {
  if (!only_kernels_reach(*this)) GTEST_SKIP() << "this ring's counters have 64 bits";
  const Pipe<unsigned> pipe{pool, 10, stream};
  move_near_wrap(pipe, 13, stream);
  for (unsigned lap = 0; lap < 3; ++lap) {
    EXPECT_EQ(pipe.fill(numbers(lap, 11), stream), 10U);
    EXPECT_EQ(pipe.size(), 10U);
    EXPECT_EQ(drained(pipe, stream), numbers(lap, 10));
  }
}

TEST_P(Pipes, AReservationThatAKernelLeftOpenIsReported) {
  if (!only_kernels_reach(*this)) GTEST_SKIP() << "no kernel has counters here";
  const Pipe<unsigned> pipe{pool, 10, stream};
  const unsigned reserved = 2;
  copy(offset(pipe.device_ring(), offsetof(forebay_pipe_header, write)), &reserved, sizeof reserved, stream);
  EXPECT_ERROR(invalid_state, pipe.fill(numbers(0, 1), stream), "uncommitted");
  EXPECT_EQ(drained(pipe, stream), Numbers{});
}

TEST_P(Pipes, BadSizesAreRefusedAndCostNothing) {
  use_pool({.limit = 4 * mib});
  EXPECT_ERROR(invalid_argument, (AnyPipe{pool, 4, 0, stream}), "capacity");
  EXPECT_ERROR(invalid_argument, (AnyPipe{pool, 4, gib + 1, stream}), "1073741824");
  EXPECT_ERROR(invalid_argument, (AnyPipe{pool, 0, 4, stream}), "0 bytes");
  EXPECT_ERROR(invalid_argument, (AnyPipe{pool, SIZE_MAX, 4, stream}), "bytes");
  EXPECT_ERROR(out_of_memory, (AnyPipe{pool, gib, gib, stream}));
  EXPECT_ERROR(out_of_memory, (AnyPipe{pool, 8, mib, stream}));
  EXPECT_ERROR(invalid_argument, (Pipe<double>{AnyPipe{pool, 4, 4, stream}}), "4-byte", "8 bytes");
  EXPECT_ERROR(invalid_argument, (AnyPipe{pool, 4, 4, Stream::borrow(device, other.native_handle())}),
               "a pipe");
  EXPECT_ERROR(invalid_argument, (AnyPipe{pool, 4, 4, stream}.fill(nullptr, 1, stream)), "null");
  EXPECT_TRUE(lost_nothing(pool));
}

}  // namespace
}  // namespace forebay::test
