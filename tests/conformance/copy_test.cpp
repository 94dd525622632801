#include <cstring>
#include <span>
#include <vector>

#include "support/checked.hpp"
#include "support/fixtures.hpp"
#include "support/random.hpp"
#include "support/streams.hpp"

namespace forebay::test {
namespace {

CONFORMANCE_SUITE(Copies, pool_targets());

using Bytes = std::vector<std::uint8_t>;

Bytes noise(std::size_t count) {
  Random random{count};
  Bytes bytes(count);
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random.below(256));
  return bytes;
}

TEST_P(Copies, OddOffsetsAndLengthsTouchOnlyTheirOwnBytes) {
  Bytes expected = noise(70'001);
  void* block = pool.allocate(expected.size(), stream);
  copy(block, expected.data(), expected.size(), stream);
  fill(offset(block, 13), 0xAB, 1001, stream);
  copy(offset(block, 40'003), offset(block, 7), 29'998, stream);
  Bytes seen(expected.size());
  copy(seen.data(), block, seen.size(), stream);
  stream.synchronize();

  std::memset(&expected[13], 0xAB, 1001);
  std::memcpy(&expected[40'003], &expected[7], 29'998);
  EXPECT_TRUE(seen == expected);
}

template <class To, class From>
constexpr bool copies =
    requires(const Stream& on) { forebay::copy(std::declval<To>(), std::declval<From>(), on); };
static_assert(copies<std::span<int>, const std::vector<int>&> && copies<const Buffer&, ArrayView<const int>>);
static_assert(!copies<Buffer&, std::vector<int>>, "a temporary would be gone before the copy ran");
static_assert(!copies<std::span<float>, std::span<int>> && !copies<std::span<const int>, std::span<int>>);
static_assert(!copies<std::span<Bytes>, std::span<Bytes>> && !copies<void*, const void*>);
static_assert(std::is_convertible_v<View<int>, std::span<int>>);

template <class To, class From>
constexpr bool copies_with_no_stream = requires { forebay::copy(std::declval<To>(), std::declval<From>()); };
static_assert(copies_with_no_stream<Buffer&, Bytes&> && !copies_with_no_stream<Buffer&, managed::Scope&>);

TEST_P(Copies, OneThatNamesNoStreamIsOrderedWithItsBuffersWork) {
  const Stream third{device};
  const Buffer source = pool.buffer(100, "source", stream);
  const Buffer target = pool.buffer(100, "target", other);
  third.wait(stream.record());
  Bytes seen(100);
  {
    const Stall stall{third};
    fill(source, 1, third);
    copy(target, source);
    fill(source, 2);
  }
  copy(seen, target);
  EXPECT_TRUE(seen == Bytes(100, 1));
  copy(seen, source);
  EXPECT_TRUE(seen == Bytes(100, 2));
}

TEST_P(Copies, OneOnAnotherStreamKeepsItsBuffersFromReuse) {
  Buffer source = pool.buffer(100, "source", stream);
  Bytes seen(100);
  fill(source, 1, stream);
  other.wait(stream.record());
  {
    const Stall stall{other};
    copy(seen, source, other);
    source.reset();
    fill(pool.buffer(100, "next", stream), 2, stream);
  }
  other.synchronize();
  EXPECT_TRUE(seen == Bytes(100, 1));
}

TEST_P(Copies, TypedSidesGiveTheSizeAndMustAgreeOnIt) {
  const std::vector sent{1, 2, 3};
  const Buffer buffer = pool.buffer(3 * sizeof(int), "numbers", stream);
  std::vector<int> seen(5);
  copy(buffer, sent, stream);
  copy(std::span{seen}.subspan(1, 3), buffer.view<int>(), stream);
  EXPECT_ERROR(invalid_argument, copy(seen, buffer, stream), "12 bytes", "20 bytes");
  EXPECT_ERROR(invalid_argument, copy(buffer, std::span{sent}.first(2), stream), "8 bytes", "12 bytes");
  copy(std::span<int>{}, View<int>{}, stream);
  stream.synchronize();
  EXPECT_EQ(seen, (std::vector{0, 1, 2, 3, 0}));
}

TEST_P(Copies, DataPassesBetweenAnyTwoPlacesOnAnyDevicesStream) {
  const Bytes sent = noise(5001);
  const Device far{"sim:1"};
  const std::vector<Pool> places{Pool{device, {.memory = MemoryKind::pinned}}, Pool{device}, Pool{far},
                                 Pool{Device{"host"}}};
  for (const Stream& on : {stream, Stream{far}, Device{"host"}.default_stream()}) {
    for (const Pool& place : places) {
      SCOPED_TRACE("through " + place.device().name() + " on a stream of " + on.device().name());
      const std::vector<void*> own{pool.allocate(sent.size(), on), pool.allocate(sent.size(), on)};
      void* between = place.allocate(sent.size(), on);
      for (void* block : {own[1], between}) fill(block, 0, sent.size(), on);
      Bytes received(sent.size());
      copy(own[0], sent.data(), sent.size(), on);
      copy(between, own[0], sent.size(), on);
      copy(own[1], between, sent.size(), on);
      copy(received.data(), own[1], sent.size(), on);
      place.free(between, on);
      free_all(own, on);
      on.synchronize();
      EXPECT_TRUE(received == sent);
    }
  }
}

TEST_P(Copies, HostMemoryIsReadAndWrittenInStreamOrderAndTheCallsReturnAtOnce) {
  Bytes source(1000, 1);
  Bytes target(1000, 2);
  Bytes second_target(1000, 3);
  void* block = pool.allocate(1000, stream);
  {
    const Stall stall{stream};
    fill(source.data(), 4, 1000, stream);
    copy(block, source.data(), 1000, stream);
    copy(target.data(), block, 1000, stream);
    copy(second_target.data(), target.data(), 1000, stream);
    EXPECT_TRUE(all_equal(source.data(), 1000, 1));
    EXPECT_TRUE(all_equal(target.data(), 1000, 2));
  }
  stream.synchronize();
  EXPECT_TRUE(all_equal(second_target.data(), 1000, 4));
}

TEST_P(Copies, TheCpuMayUseHostAndPinnedMemoryAsSoonAsItIsAllocated) {
  if (!cpu_written()) GTEST_SKIP() << "this is an accelerator's own memory";
  use_pool({.limit = page});
  for (const std::size_t bytes : {std::size_t{1000}, page}) {
    Probes probes;
    for (std::uint8_t round = 0; round < 2; ++round) {
      void* block = pool.allocate(bytes, stream);
      std::memset(block, round, bytes);
      if (round == 0) lag(stream);
      probes.expect(block, bytes, round, stream);
      pool.free(block, stream);
    }
    stream.synchronize();
    EXPECT_TRUE(probes.verify());
  }
}

TEST_P(Copies, BadOperandsAreRefusedAndNothingIsWritten) {
  expect_findings({Finding::Kind::overrun, Finding::Kind::use_after_free});
  Bytes host(2000, 7);
  void* block = allocate_filled(pool, 1000, 1, stream);
  void* freed = pool.allocate(1000, stream);
  pool.free(freed, stream);
  EXPECT_ERROR(invalid_argument, copy(nullptr, block, 1, stream));
  EXPECT_ERROR(invalid_argument, copy(block, nullptr, 1, stream));
  EXPECT_ERROR(invalid_argument, fill(nullptr, 0, 1, stream));
  EXPECT_ERROR(invalid_argument, copy(block, host.data(), 1001, stream));
  EXPECT_ERROR(invalid_argument, copy(host.data(), offset(block, 999), 2, stream));
  EXPECT_ERROR(invalid_argument, fill(offset(block, 1), 0, 1000, stream));
  EXPECT_ERROR(invalid_argument, fill(offset(block, 1000), 0, 1, stream));
  EXPECT_ERROR(invalid_argument, fill(offset(block, 1), 0, SIZE_MAX, stream));
  EXPECT_ERROR(invalid_argument, copy(freed, host.data(), 1, stream));
  EXPECT_ERROR(invalid_argument, copy(host.data(), freed, 1, stream));
  EXPECT_ERROR(invalid_argument, fill(freed, 0, 1, stream));
  EXPECT_ERROR(invalid_argument, copy(offset(block, 99), block, 100, stream), "overlap");
  EXPECT_ERROR(invalid_argument, copy(host.data(), &host[99], 100, stream), "overlap");
  EXPECT_TRUE(holds(block, 1000, 1, stream));
  EXPECT_TRUE(all_equal(host.data(), host.size(), 7));
}

TEST_P(Copies, ZeroBytesDoNothingEvenForAnEmptyAllocationOrAtABlocksEnd) {
  void* block = allocate_filled(pool, 1000, 1, stream);
  void* empty = pool.allocate(0, stream);
  copy(empty, block, 0, stream);
  copy(offset(block, 1000), empty, 0, stream);
  fill(empty, 2, 0, stream);
  fill(block, 2, 0, stream);
  EXPECT_TRUE(holds(block, 1000, 1, stream));
}

TEST_P(Copies, WithoutAStreamTheyUseTheDefaultStreamOfTheBlocksDevice) {
  const Stream default_stream = device.default_stream();
  Bytes host(1000, 0);
  void* block = pool.allocate(1000);
  lag(default_stream);
  fill(block, 5, 1000, default_stream);
  copy(host.data(), block, 1000);
  default_stream.synchronize();
  EXPECT_TRUE(all_equal(host.data(), 1000, 5));
}

}  // namespace
}  // namespace forebay::test
