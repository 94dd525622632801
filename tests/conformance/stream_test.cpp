#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>
#include <numeric>
#include <vector>

#include "support/checked.hpp"
#include "support/fixtures.hpp"
#include "support/streams.hpp"

namespace forebay::test {
namespace {

CONFORMANCE_SUITE(Devices, device_targets());

TEST_P(Devices, DescribesItselfAndIsFoundByItsName) {
  EXPECT_EQ(Device{device.name()}, device);
  EXPECT_FALSE(device.description().empty());
  const Abilities abilities = device.abilities();
  EXPECT_GE(abilities.alignment, is_host() ? 64U : 256U);
  EXPECT_EQ(abilities.alignment & (abilities.alignment - 1), 0U);
  EXPECT_GE(abilities.largest_allocation, 128 * mib);
  const MemoryInfo memory = device.memory_info();
  EXPECT_GT(memory.free_bytes, 0U);
  EXPECT_LE(memory.free_bytes, memory.total_bytes);
}

TEST_P(Devices, HasOneDefaultStreamAndOneDefaultPoolOfEachKind) {
  EXPECT_EQ(device.default_stream(), device.default_stream());
  EXPECT_EQ(device.default_stream().device(), device);
  EXPECT_NE(stream, other);
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::pinned}) {
    void* block = device.default_pool(kind).allocate(100);
    EXPECT_EQ(device.default_pool(kind).device(), device);
    EXPECT_EQ(forebay::find(block).value().memory, kind);
    device.default_pool(kind).free(block);
    EXPECT_TRUE(lost_nothing(device.default_pool(kind)));
  }
}

TEST_P(Devices, SynchronizeWaitsForOwnedAndWrappedStreams) {
  const Lane wrapped{device, Lane::Kind::wrapped};
  std::atomic<int> finished = 0;
  for (const Stream& each : {stream, wrapped.stream(), device.default_stream()}) {
    lag(each);
    each.call([&] { ++finished; });
  }
  device.synchronize();
  EXPECT_EQ(finished, 3);
}

CONFORMANCE_SUITE(Streams, device_targets());

TEST_P(Streams, WorkRunsLaterAndInOrder) {
  std::vector<int> ran;
  {
    const Stall stall{stream};
    for (int index = 0; index < 20; ++index) stream.call([&ran, index] { ran.push_back(index); });
    let_run(stream);
    EXPECT_TRUE(ran.empty());
  }
  stream.synchronize();
  std::vector<int> expected(20);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(ran, expected);
}

TEST_P(Streams, DroppingOneNeverBlocksAndItsWorkAndEventsStillComplete) {
  bool ran = false;
  std::optional<Stream> dropped{std::in_place, device};
  Stall stall{*dropped};
  dropped->call([&] { ran = true; });
  const Event end = dropped->record();
  dropped.reset();
  EXPECT_FALSE(end.done());
  stall.release();
  end.synchronize();
  EXPECT_TRUE(end.done());
  EXPECT_TRUE(ran);
}

TEST_P(Streams, AWaitHoldsTheStreamAndNotTheHostForAnEventOfAnyDevice) {
  for (const Stream& foreign : {other, Stream{Device{"host"}}, Stream{Device{"sim:1"}}}) {
    for (const auto& [first, second] : {std::pair{stream, foreign}, std::pair{foreign, stream}}) {
      int value = 0;
      int seen = 0;
      Stall stall{first};
      first.call([&] { value = 1; });
      second.wait(first.record());
      second.call([&] { seen = value; });
      let_run(second);
      EXPECT_FALSE(second.record().done());
      stall.release();
      second.synchronize();
      EXPECT_EQ(seen, 1) << second.device().name() << " waiting for " << first.device().name();
    }
  }
}

TEST_P(Streams, AnEventDoesNotCoverLaterWork) {
  const Event before = stream.record();
  before.synchronize();
  const Stall stall{stream};
  const Event after = stream.record();
  EXPECT_TRUE(before.done());
  EXPECT_FALSE(after.done());
  EXPECT_NE(after.native_handle(), nullptr);
  EXPECT_NE(before, after);
}

TEST_P(Streams, WrappedAndBorrowedHandlesShareTheOrderOfTheNativeStream) {
  const Stream wrapped = Stream::wrap(device, stream.native_handle());
  const Stream borrowed = Stream::borrow(device, stream.native_handle());
  EXPECT_EQ(wrapped.native_handle(), stream.native_handle());
  EXPECT_EQ(borrowed.device(), device);
  std::vector<int> ran;
  lag(stream);
  stream.call([&] { ran.push_back(1); });
  wrapped.call([&] { ran.push_back(2); });
  borrowed.call([&] { ran.push_back(3); });
  wrapped.synchronize();
  EXPECT_EQ(ran, (std::vector{1, 2, 3}));
}

TEST_P(Streams, ManyThreadsMayShareOne) {
  int calls = 0;
  on_threads(4, [&](std::size_t) {
    for (int round = 0; round < 25; ++round) {
      stream.call([&] { ++calls; });
      pool.free(pool.allocate(1000, stream), stream);
      if (round % 8 == 0) stream.synchronize();
    }
  });
  EXPECT_EQ(calls, 100);
}

TEST_P(Streams, ALaunchTouchesTheRangesThatItDeclaresInStreamOrder) {
  void* input = allocate_filled(pool, 5000, 20, stream);
  void* output = pool.allocate(5000, stream);
  const auto add_one = [=] { std::memset(output, static_cast<const std::uint8_t*>(input)[4999] + 1, 5000); };
  if (!device.abilities().launch) {
    EXPECT_ERROR(unsupported, stream.launch(add_one, {{input, 5000}}, {{output, 5000}}));
    return;
  }
  lag(stream);
  stream.launch(add_one, {{input, 5000}}, {{output, 5000}});
  expect_findings({Finding::Kind::overrun});
  EXPECT_ERROR(invalid_argument, stream.launch(add_one, {{input, 5001}}, {}));
  EXPECT_ERROR(invalid_argument, stream.launch(add_one, {}, {{offset(output, 1), SIZE_MAX}}));
  pool.free(input, stream);
  EXPECT_TRUE(holds(output, 5000, 21, stream));
}

CONFORMANCE_SUITE(Callbacks, device_targets());

TEST_P(Callbacks, WhatOneThrowsIsReportedOnceByTheNextSynchronize) {
  bool later_work_ran = false;
  stream.call([] { throw std::runtime_error{"bad checksum"}; });
  stream.call([&] { later_work_ran = true; });
  other.synchronize();
  EXPECT_ERROR(callback, stream.synchronize(), "bad checksum");
  EXPECT_TRUE(later_work_ran);
  stream.synchronize();

  stream.call([] { throw 42; });
  EXPECT_ERROR(callback, device.synchronize());
}

TEST_P(Callbacks, WhatOneThrowsIsNestedInThatReportAsItself) {
  stream.call([] { throw 42; });
  int nested = 0;
  try {
    stream.synchronize();
  } catch (const Error& error) {
    try {
      std::rethrow_if_nested(error);
    } catch (const int thrown) {
      nested = thrown;
    }
  }
  EXPECT_EQ(nested, 42);
}

TEST_P(Callbacks, AnEmptyFunctionIsRefused) {
  EXPECT_ERROR(invalid_argument, stream.call({}));
}

TEST_P(Callbacks, CallsThatNeedTheDriverAreRefusedInside) {
  void* block = pool.allocate(100, stream);
  const Event event = other.record();
  stream.call([&] {
    char host = 0;
    EXPECT_ERROR(invalid_state, stream.synchronize(), "callback");
    EXPECT_ERROR(invalid_state, device.synchronize());
    EXPECT_ERROR(invalid_state, other.record());
    EXPECT_ERROR(invalid_state, other.wait(event));
    EXPECT_ERROR(invalid_state, other.call([] {}));
    EXPECT_ERROR(invalid_state, event.synchronize());
    EXPECT_ERROR(invalid_state, copy(&host, block, 1, other));
    EXPECT_ERROR(invalid_state, fill(block, 0, 1, other));
    EXPECT_ERROR(invalid_state, pool.collect());
    EXPECT_ERROR(invalid_state, Stream{device});
    EXPECT_TRUE(forebay::find(block));
  });
  stream.synchronize();
}

TEST_P(Callbacks, OneMayDropTheLastHandlesOfAPoolAStreamAndAnEvent) {
  struct Handles {
    Pool pool;
    Stream stream;
    Event event;
  };
  std::optional<Handles> handles{{Pool{device}, Stream{device}, other.record()}};
  void* block = handles->pool.allocate(mib, handles->stream);
  Stall stall{handles->stream};
  handles->stream.call([&] { handles.reset(); });
  const Event end = handles->stream.record();
  stall.release();
  end.synchronize();
  EXPECT_FALSE(handles);
  while (forebay::find(block)) std::this_thread::sleep_for(std::chrono::milliseconds{1});
}

CONFORMANCE_SUITE(PoolInCallback, pool_targets());

TEST_P(PoolInCallback, AFreeMakesNoDriverCallAndLosesNothing) {
  use_pool({.release_threshold = 0});
  for (const Lane::Kind kind : {Lane::Kind::owned, Lane::Kind::handle_taken, Lane::Kind::wrapped}) {
    const Lane lane{device, kind};
    const Stream freeing = lane.stream();
    const std::vector<void*> blocks{pool.allocate(1000, freeing), pool.allocate(mib, freeing)};
    lane.queue().call([&] {
      const std::uint64_t before = pool.stats().driver_calls;
      free_all(blocks, freeing);
      EXPECT_EQ(pool.stats().driver_calls, before) << lane.name();
    });
    lane.queue().synchronize();
    EXPECT_TRUE(lost_nothing(pool)) << lane.name();
  }
}

TEST_P(PoolInCallback, AFreeOnABorrowedStreamNeedsTheDriverAndIsRefused) {
  const Stream borrowed = Stream::borrow(device, other.native_handle());
  void* block = pool.allocate(1000, borrowed);
  stream.call([&] { EXPECT_ERROR(invalid_state, pool.free(block, borrowed), "borrowed", "callback"); });
  stream.synchronize();
  pool.free(block, borrowed);
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_P(PoolInCallback, OnlyTheHostGrowsItsPool) {
  pool.free(pool.allocate(16 * mib, stream), stream);
  stream.synchronize();
  const std::uint64_t before = pool.stats().driver_calls;
  void* cached = nullptr;
  stream.call([&] {
    cached = pool.allocate(16 * mib, stream);
    EXPECT_EQ(pool.stats().driver_calls, before);
    if (device.name() == "host") {
      pool.free(pool.allocate(16 * mib, stream), stream);
    } else {
      EXPECT_ERROR(out_of_memory, pool.allocate(16 * mib, stream), "callback");
      EXPECT_EQ(pool.stats().driver_calls, before);
    }
  });
  stream.synchronize();
  EXPECT_NE(cached, nullptr);
  pool.free(cached, stream);
  EXPECT_TRUE(lost_nothing(pool));
}

}  // namespace
}  // namespace forebay::test
