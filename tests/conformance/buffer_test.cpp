#include <forebay/forebay.h>
#include <algorithm>
#include <array>
#include <atomic>
#include <string>
#include <vector>

#include "support/fixtures.hpp"
#include "support/streams.hpp"

namespace forebay::test {
namespace {

CONFORMANCE_SUITE(Buffers, pool_targets());

TEST_P(Buffers, ADefaultOrMovedFromHandleIsInvalid) {
  Buffer source = pool.buffer(128, "moved", stream);
  const Buffer target = std::move(source);
  EXPECT_EQ(target.use_count(), 1U);
  for (const Buffer& each : {Buffer{}, source}) {  // NOLINT(bugprone-use-after-move)
    EXPECT_FALSE(each || each.locked() || each.data() != nullptr || each.attribute<int>() != nullptr);
    EXPECT_EQ(each.bytes() + each.use_count() + each.label().size(), 0U);
    EXPECT_ERROR(invalid_argument, each.device(), "invalid buffer");
    EXPECT_ERROR(invalid_argument, each.lock(), "invalid buffer");
    EXPECT_ERROR(invalid_argument, each.emplace_attribute<int>(), "invalid buffer");
  }
}

TEST_P(Buffers, AHundredCopiesWithOneSelfAssignmentCountAHundred) {
  std::vector<Buffer> copies(100);
  copies[0] = pool.buffer(128, "Test", stream);
  for (Buffer& each : copies) each = copies[0];
  EXPECT_EQ(copies[0].use_count(), 100U);
  EXPECT_EQ(copies[0].label(), "Test");
  EXPECT_EQ(copies[0].bytes(), 128U);
  EXPECT_EQ(copies[0].device(), device);
  EXPECT_EQ(copies[0].memory(), pool.memory());
  EXPECT_EQ(copies[0].stream(), stream);
  copies.clear();
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_P(Buffers, EachOfThreeThousandCountsItsOwnCopies) {
  std::vector<Buffer> buffers(3000);
  for (Buffer& each : buffers) {
    each = pool.buffer(128, "Test", stream);
    const std::vector<Buffer> copies(100, each);
    ASSERT_EQ(each.use_count(), 101U);
  }
  for (const Buffer& each : buffers) ASSERT_EQ(each.use_count(), 1U);
}

TEST_P(Buffers, ALabelIsKeptWholeAndDefaultsToTheThreads) {
  // These differ only in the middle.
  for (const char middle : {'a', 'b', '\0', 'a'}) {
    const std::string label = std::string(5000, 'x') + middle + std::string(5000, 'y');
    const Buffer buffer = pool.buffer(1, label, stream);
    EXPECT_EQ(buffer.label(), label);
    EXPECT_EQ(forebay::find(buffer.data())->label, label);
  }
  const LabelScope scope{"scoped"};
  EXPECT_EQ(pool.buffer(1).label(), "scoped");
  EXPECT_EQ(forebay::find(pool.buffer(mib, "own").data())->label, "own");
}

TEST_P(Buffers, NoBytesGiveAValidBufferWithNoMemory) {
  const Buffer empty = pool.buffer(0, "empty", stream);
  ASSERT_TRUE(empty);
  EXPECT_EQ(empty.data(), nullptr);
  EXPECT_EQ(empty.device(), device);
  EXPECT_TRUE(empty.view<float>().empty());
  EXPECT_EQ(in_use(), 0U);
}

TEST_P(Buffers, AFailureToMakeOneLosesNothing) {
  EXPECT_THROW((void)pool.buffer(SIZE_MAX, "huge", stream), OutOfMemory);
  EXPECT_ERROR(invalid_argument, pool.buffer(1, "x", Lane{device, Lane::Kind::borrowed}.stream()), "wrap");
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_P(Buffers, FindGivesACountedHandleFromEachRequestedByteAndNoOther) {
  for (const std::size_t bytes : {std::size_t{1000}, 300 * kib + 1}) {
    Buffer buffer = pool.buffer(bytes, "found", stream);
    void* const data = buffer.data();
    for (const std::size_t at : {std::size_t{0}, bytes / 2, bytes - 1}) {
      const Buffer same = Buffer::find(offset(data, at));
      EXPECT_EQ(same, buffer);
      EXPECT_EQ(buffer.use_count(), 2U);
    }
    EXPECT_FALSE(Buffer::find(offset(data, bytes)));
    buffer.reset();
    EXPECT_FALSE(Buffer::find(data));
    void* const plain = pool.allocate(bytes, stream);
    EXPECT_FALSE(Buffer::find(plain));
    pool.free(plain, stream);
  }
  EXPECT_FALSE(Buffer::find(nullptr) || Buffer::find(this));
}

TEST_P(Buffers, ASearchCanBeLimitedToADeviceOrAKindOfMemory) {
  const Buffer buffer = pool.buffer(64, "limited", stream);
  const MemoryKind wrong = pool.memory() == MemoryKind::device ? MemoryKind::pinned : MemoryKind::device;
  EXPECT_EQ(Buffer::find(buffer.data(), {.device = device, .memory = pool.memory()}), buffer);
  EXPECT_FALSE(Buffer::find(buffer.data(), {.device = Device{"sim:1"}}));
  EXPECT_FALSE(Buffer::find(buffer.data(), {.memory = wrong}));
  EXPECT_EQ(buffer.use_count(), 1U);
}

TEST_P(Buffers, FindRacingWithTheLastReleaseGivesALiveBufferOrNone) {
  std::atomic<void*> latest{};
  std::atomic<bool> done{};
  on_threads(2, [&](std::size_t thread) {
    for (std::size_t round = 0; thread == 0 && round < 2000; ++round) {
      const Buffer buffer = pool.buffer(small_and_large[round / 3 % 2], "raced", stream);
      latest.store(buffer.data(), std::memory_order_relaxed);
    }
    if (thread == 0) done = true;
    while (!done) {
      void* const seen = latest.load(std::memory_order_relaxed);
      const Buffer found = Buffer::find(seen);
      if (!found) continue;
      ASSERT_EQ(found.label(), "raced");
      ASSERT_LT(address(seen) - address(found.data()), found.bytes());
      ASSERT_TRUE(forebay::find(seen));
    }
  });
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_P(Buffers, TheLastHandleFreesInTheOrderOfItsStreamAndOfRecordedUses) {
  for (const std::size_t bytes : small_and_large) {
    for (const bool recorded : {false, true}) {
      Buffer buffer = pool.buffer(bytes, "late", recorded ? other : stream);
      if (recorded) buffer.record_use(stream);
      lag(stream);
      fill(buffer.data(), 1, bytes, stream);
      buffer.reset();
      EXPECT_EQ(in_use(), 0U);
      const Buffer next = pool.buffer(bytes, "next", other);
      fill(next.data(), 2, bytes, other);
      stream.synchronize();
      EXPECT_TRUE(holds(next.data(), bytes, 2, other));
    }
  }
}

TEST_P(Buffers, TheLastHandleMayGoInAStreamCallback) {
  {
    const Stall stall{stream};
    stream.call([last = pool.buffer(mib, "captured", stream)] {});
  }
  stream.synchronize();
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_P(Buffers, ARawFreeOfItsBlockIsRefused) {
  for (const std::size_t bytes : small_and_large) {
    const Buffer buffer = pool.buffer(bytes, "mine", stream);
    fill(buffer.data(), 7, bytes, stream);
    EXPECT_ERROR(invalid_argument, pool.free(buffer.data(), stream), "buffer \"mine\"");
    buffer.lock();
    EXPECT_ERROR(invalid_argument, pool.free(buffer.data(), stream), "buffer \"mine\"");
    buffer.unlock();
    EXPECT_EQ(Buffer::find(buffer.data()), buffer);
    EXPECT_TRUE(holds(buffer.data(), bytes, 7, stream));
  }
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_P(Buffers, ItOutlivesTheHandlesOfItsPoolAndStream) {
  Buffer buffer = Pool{device, with_target({})}.buffer(mib, "survivor", Stream{device});
  void* const data = buffer.data();
  fill(data, 9, mib, buffer.stream());
  EXPECT_TRUE(holds(data, mib, 9, buffer.stream()));
  buffer.reset();
  EXPECT_FALSE(forebay::find(data));
}

TEST_P(Buffers, LockedMemoryOutlivesTheLastHandleUntilItIsUnlocked) {
  for (const std::size_t bytes : small_and_large) {
    Buffer buffer = pool.buffer(bytes, "locked", stream);
    void* const data = buffer.data();
    fill(data, 3, bytes, stream);
    buffer.lock();
    EXPECT_TRUE(buffer.locked());
    buffer.reset();
    pool.collect();
    EXPECT_FALSE(Buffer::find(data));
    EXPECT_TRUE(holds(data, bytes, 3, stream));
    unlock(data);
    EXPECT_TRUE(lost_nothing(pool));
  }
}

template <char name>
struct Witness {
  Witness(const void* block, std::string& to) : data{block}, log{to} {}
  ~Witness() { log += forebay::find(data) ? name : '?'; }

  const void* data;
  std::string& log;
};

TEST_P(Buffers, AttributesAreKeptByTypeAndDestroyedNewestFirstWhileTheMemoryIsLive) {
  std::string log;
  Buffer buffer = pool.buffer(64, "attributed", stream);
  const auto& first = buffer.emplace_attribute<Witness<'a'>>(buffer.data(), log);
  EXPECT_EQ(buffer.attribute<Witness<'b'>>(), nullptr);
  buffer.emplace_attribute<Witness<'b'>>(buffer.data(), log);
  EXPECT_EQ(&buffer.emplace_attribute<Witness<'a'>>(nullptr, log), &first);
  EXPECT_EQ(Buffer::find(buffer.data()).attribute<Witness<'a'>>(), &first);
  std::array<const int*, 4> seen{};
  on_threads(seen.size(), [&](std::size_t thread) { seen[thread] = &buffer.emplace_attribute<int>(5); });
  for (const int* each : seen) EXPECT_EQ(each, buffer.attribute<int>());
  buffer.reset();
  EXPECT_EQ(log, "ba");
  EXPECT_EQ(pool.buffer(64).attribute<int>(), nullptr);
}

TEST_P(Buffers, TotalsByLabelCountEachBlockOnceHoweverManyHandles) {
  const std::vector<Buffer> made{pool.buffer(100, "cells", stream), pool.buffer(mib, "edges", stream),
                                 pool.buffer(300, "cells", stream)};
  const std::vector<Buffer> copies(5, made[0]);
  const MemoryFilter here{device, pool.memory()};
  for (std::vector<LabelTotal> totals : {live_labels(), live_labels(here), pool.labels()}) {
    std::erase_if(totals,
                  [](const LabelTotal& each) { return each.label != "cells" && each.label != "edges"; });
    ASSERT_EQ(totals.size(), 2U);
    EXPECT_EQ(std::tie(totals[0].label, totals[0].bytes, totals[0].blocks), std::tuple("edges", mib, 1U));
    EXPECT_EQ(std::tie(totals[1].label, totals[1].bytes, totals[1].blocks), std::tuple("cells", 400U, 2U));
  }
  const std::vector<Buffer> listed = Buffer::all(here);
  const std::vector<Buffer> elsewhere = Buffer::all({.device = Device{"sim:1"}});
  for (const Buffer& each : made) {
    EXPECT_EQ(std::count(listed.begin(), listed.end(), each), 1);
    EXPECT_EQ(std::count(elsewhere.begin(), elsewhere.end(), each), 0);
  }
}

TEST_P(Buffers, CAndCppShareOneCount) {
  forebay_buffer* made = nullptr;
  ASSERT_EQ(forebay_buffer_create(pool.c_handle(), 100, "from C", stream.c_handle(), &made), FOREBAY_OK);
  Buffer adopted{made};
  EXPECT_EQ(forebay_buffer_retain(made), adopted.c_handle());
  forebay_buffer* found = nullptr;
  ASSERT_EQ(forebay_buffer_find(offset(forebay_buffer_data(made), 99), nullptr, nullptr, &found), FOREBAY_OK);
  EXPECT_EQ(forebay_buffer_use_count(found), 4U);
  EXPECT_EQ(forebay_buffer_bytes(found), 100U);
  EXPECT_STREQ(forebay_buffer_label(found), "from C");
  EXPECT_EQ(forebay_buffer_device(found), device.name());
  for (forebay_buffer* each : {made, made, found, static_cast<forebay_buffer*>(nullptr)}) {
    forebay_buffer_release(each);
  }
  EXPECT_EQ(adopted.use_count(), 1U);

  std::size_t listed = 0;
  const auto visit = [](const forebay_label_total* total, void* sum) {
    if (std::string_view{total->label} == "from C") *static_cast<std::size_t*>(sum) += total->bytes;
  };
  EXPECT_EQ(forebay_live_labels(nullptr, nullptr, visit, &listed), FOREBAY_OK);
  EXPECT_EQ(listed, 100U);
  EXPECT_EQ(forebay_buffer_find(adopted.data(), "sim:1", nullptr, &found), FOREBAY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(found, nullptr);
  EXPECT_EQ(forebay_buffer_find(adopted.data(), nullptr, "fast", &found), FOREBAY_ERROR_INVALID_ARGUMENT);
  EXPECT_TRUE(mentions(forebay_last_error(), {"'fast'", "pinned"}));
  EXPECT_EQ(forebay_buffer_create(nullptr, 1, nullptr, nullptr, &made), FOREBAY_ERROR_INVALID_ARGUMENT);
  adopted.reset();
  EXPECT_TRUE(lost_nothing(pool));
}

}  // namespace
}  // namespace forebay::test
