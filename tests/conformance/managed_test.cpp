#include <forebay/forebay.h>

#include <array>
#include <cstring>

#include "support/fixtures.hpp"
#include "support/managed.hpp"
#include "support/streams.hpp"

// These run on real cards too, so they take a few MiB at most.
namespace forebay::test {
namespace {

CONFORMANCE_SUITE(ManagedMemory, device_targets());

using managed::Advice;
using managed::Attribute;
using managed::no_id;
using Ids = std::vector<std::int32_t>;

constexpr std::int32_t unwritten = 9999;

Ids ask(const void* data, std::size_t bytes, Attribute attribute, std::size_t slots = 1) {
  Ids answer(slots + 1, unwritten);
  const managed::Query query{attribute, answer.data(), slots * sizeof(std::int32_t)};
  managed::query(data, bytes, {&query, 1});
  EXPECT_EQ(answer.back(), unwritten);
  answer.pop_back();
  return answer;
}

std::int32_t id(const Device& device) {
  const std::size_t colon = device.name().find(':');
  return colon == std::string::npos ? managed::host_id : std::stoi(device.name().substr(colon + 1));
}

TEST_P(ManagedMemory, StartsAlignedWithNoAttributesAndIsFoundUntilFreed) {
  const LabelScope label{"field"};
  auto* data = static_cast<char*>(managed::allocate(small_page + 1, device));
  EXPECT_EQ(address(data) % small_page, 0U);
  EXPECT_EQ(ask(data, small_page + 1, Attribute::read_mostly), Ids{0});
  EXPECT_EQ(ask(data, small_page + 1, Attribute::preferred_location), Ids{no_id});
  EXPECT_EQ(ask(data, small_page + 1, Attribute::accessed_by, 3), Ids(3, no_id));
  EXPECT_EQ(ask(data, small_page + 1, Attribute::last_prefetch), Ids{no_id});
  EXPECT_EQ(ask(data, small_page + 1, Attribute::coherency), Ids{0});

  const BlockInfo block = forebay::find(data + small_page).value();
  EXPECT_TRUE(block.managed && block.base == data && block.device == device && block.label == "field");
  EXPECT_EQ(managed::find(data + 7).value().bytes, small_page + 1);
  EXPECT_FALSE(managed::find(data + small_page + 1));
  EXPECT_ERROR(invalid_argument, managed::free(data + 1), "not the start");
  EXPECT_ERROR(invalid_argument, pool.free(data));
  managed::free(data);
  EXPECT_FALSE(managed::find(data) || forebay::find(data));
  EXPECT_ERROR(invalid_argument, managed::free(data), "no live managed allocation");
  managed::free(nullptr);
}

TEST_P(ManagedMemory, IsListedOnceUnderItsLabelUntilItsLastHandleGoes) {
  const auto listed = [&] {
    std::vector<BlockInfo> blocks = live_blocks({.device = device});
    std::erase_if(blocks, [](const BlockInfo& each) { return each.label != "listed field"; });
    return blocks;
  };
  Buffer field = managed::buffer(100, "listed field", stream);
  const std::vector<BlockInfo> blocks = listed();
  ASSERT_EQ(blocks.size(), 1U);
  EXPECT_TRUE(blocks[0].managed && blocks[0].base == field.data() && blocks[0].bytes == 100);
  const Stall stall{stream};
  field.reset();
  EXPECT_TRUE(listed().empty());
}

TEST_P(ManagedMemory, ABufferOwnsItUntilTheLastHandleAndTheQueuedWorkHaveGone) {
  Buffer field = managed::buffer(small_page + 1, "field", stream, {.attach = managed::Attach::host});
  auto* const data = field.data<std::uint8_t>();
  EXPECT_TRUE(field.label() == "field" && field.device() == device && field.bytes() == small_page + 1);
  EXPECT_EQ(forebay::find(data).value().label, "field");
  EXPECT_EQ(managed::find(data).value().attach, managed::Attach::host);
  EXPECT_EQ(Buffer::find(data + small_page), field);
  EXPECT_ERROR(invalid_argument, managed::free(data), "\"field\"", "belongs to a buffer");

  data[4] = 7;
  const Texture<std::int32_t> words{field};
  EXPECT_TRUE(words.native_handle() == 0 && words[1] % 256 == 7);

  Stall stall{stream};
  std::uint8_t seen = 0;
  stream.call([&] { seen = data[4]; });
  field.reset();
  EXPECT_FALSE(Buffer::find(data));
  stall.release();
  stream.synchronize();
  EXPECT_EQ(seen, 7);
  EXPECT_FALSE(managed::find(data));
}

TEST_P(ManagedMemory, ABufferTakesTheThreadsLabelAndRefusesWhatAllocateOrABufferWould) {
  const LabelScope label{"outer"};
  forebay_buffer* made = nullptr;
  ASSERT_EQ(forebay_managed_buffer(1, nullptr, stream.c_handle(), nullptr, &made), FOREBAY_OK);
  const BlockInfo block = forebay::find(forebay_buffer_data(made)).value();
  EXPECT_TRUE(block.managed && block.label == "outer" && Buffer{made}.label() == "outer");
  forebay_buffer_release(made);
  stream.synchronize();
  EXPECT_FALSE(managed::find(block.base));

  EXPECT_ERROR(invalid_argument, managed::buffer(0, "none", stream), "0 bytes");
  EXPECT_ERROR(invalid_argument, managed::buffer(1, "brief", Stream::borrow(device, stream.native_handle())),
               "borrowed");
  EXPECT_EQ(current_label(), "outer");
}

TEST_P(ManagedMemory, AdviceWidensToPagesAndAMixedRangeAnswersNone) {
  const Managed memory{4 * small_page, device};
  for (const Advice advice : {Advice::set_read_mostly, Advice::set_preferred_location,
                              Advice::set_accessed_by, Advice::set_coarse_grain}) {
    managed::advise(memory.page(2) - 1, 2, advice, device);
  }
  managed::prefetch(memory.page(2) - 1, 2, device, stream);
  const auto answers = [](const void* data, std::size_t bytes) {
    Ids all;
    for (const int each : {1, 2, 3, 4, 100}) all.push_back(ask(data, bytes, static_cast<Attribute>(each))[0]);
    return all;
  };
  EXPECT_EQ(answers(memory.page(1), 2 * small_page), (Ids{1, id(device), id(device), id(device), 1}));
  EXPECT_EQ(answers(memory.page(1) - 1, 2), (Ids{0, no_id, no_id, no_id, 2}));
  EXPECT_EQ(answers(memory.page(3), 1), (Ids{0, no_id, no_id, no_id, 0}));

  Ids expected = answers(memory.page(1), 1);
  for (const auto& [advice, slot, value] : {std::tuple{Advice::unset_read_mostly, 0U, 0},
                                            {Advice::unset_preferred_location, 1U, no_id},
                                            {Advice::unset_accessed_by, 2U, no_id},
                                            {Advice::unset_coarse_grain, 4U, 0}}) {
    managed::advise(memory.data, memory.bytes, advice, device);
    expected[slot] = value;
    EXPECT_EQ(answers(memory.page(1), 2 * small_page), expected);
  }
  stream.synchronize();
}

TEST_P(ManagedMemory, AccessedByListsTheHostLastAndFillsAShortOrLongResult) {
  if (is_host()) GTEST_SKIP() << "there is only one processor";
  const Managed memory{small_page, device};
  managed::advise(memory.data, 1, Advice::set_accessed_by, Device{"host"});
  managed::advise(memory.data, 1, Advice::set_accessed_by, device);
  EXPECT_EQ(ask(memory.data, 1, Attribute::accessed_by, 4),
            (Ids{id(device), managed::host_id, no_id, no_id}));
  EXPECT_EQ(ask(memory.data, 1, Attribute::accessed_by, 1), Ids{id(device)});
  managed::advise(memory.data, 1, Advice::unset_accessed_by, Device{"host"});
  EXPECT_EQ(managed::attributes(memory.data, 1).accessed_by, std::vector{device});
}

TEST_P(ManagedMemory, TheLastPrefetchIsRecordedAtTheCall) {
  const Managed memory{small_page, device};
  {
    const sim::Hold hold{stream};
    managed::prefetch(memory.data, small_page, device, stream);
    EXPECT_EQ(managed::attributes(memory.data, small_page).last_prefetch, device);
  }
  stream.synchronize();
  memory.write(0, 1);
  EXPECT_EQ(managed::attributes(memory.data, small_page).last_prefetch, device);
}

TEST_P(ManagedMemory, ABadRangeIsRefusedByEveryCall) {
  const Managed memory{100, device};
  const Pool pinned{device, {.memory = MemoryKind::pinned}};
  const std::array<Range, 7> ranges{{{nullptr, 1},
                                     {memory.data, 0},
                                     {memory.data, 101},
                                     {memory.data + 1, SIZE_MAX},
                                     {&unwritten, 1},
                                     {pool.allocate(100), 1},
                                     {pinned.allocate(100), 1}}};
  for (const Range& bad : ranges) {
    EXPECT_ERROR(invalid_argument, managed::advise(bad.data, bad.bytes, Advice::set_read_mostly));
    EXPECT_ERROR(invalid_argument, managed::prefetch(bad.data, bad.bytes, device, stream));
    EXPECT_ERROR(invalid_argument, managed::attributes(bad.data, bad.bytes));
    EXPECT_ERROR(invalid_argument, managed::Scope(bad.data, bad.bytes, Access::read, stream));
  }
  EXPECT_ERROR(invalid_argument, fill(memory.data, 0, 101, stream), "run past");
  EXPECT_ERROR(invalid_argument, managed::advise(memory.data, 1, static_cast<Advice>(7)), "unknown advice");
  EXPECT_ERROR(invalid_argument, managed::advise(memory.data, 1, Advice::set_accessed_by), "needs a device");
  EXPECT_ERROR(invalid_argument, managed::allocate(0, device));
  EXPECT_ERROR(out_of_memory, managed::allocate(SIZE_MAX, device));
  EXPECT_FALSE(managed::attributes(memory.data, 100).read_mostly);
}

TEST_P(ManagedMemory, OneBadQueryLeavesEveryResultUnwritten) {
  const Managed memory{small_page, device};
  std::array<std::int32_t, 8> first{unwritten};
  std::array<std::int32_t, 8> second{unwritten};
  std::vector<managed::Query> bad{{Attribute::read_mostly, nullptr, 4},
                                  {Attribute{}, second.data(), 4},
                                  {Attribute::last_prefetch, second.data(), 8}};
  for (const std::size_t bytes : {0U, 3U, 6U, 7U, 27U}) {
    bad.push_back({Attribute::read_mostly, second.data(), bytes});
    bad.push_back({Attribute::accessed_by, second.data(), bytes});
  }
  for (const managed::Query& each : bad) {
    const std::array queries{managed::Query{Attribute::read_mostly, first.data(), 4}, each};
    EXPECT_ERROR(invalid_argument, managed::query(memory.data, 1, queries));
    EXPECT_TRUE(first[0] == unwritten && second[0] == unwritten);
  }
  EXPECT_ERROR(invalid_argument, managed::query(memory.data, 1, {}));
}

TEST_P(ManagedMemory, CopiesAndFillsWorkWhereverThePagesAre) {
  const Managed memory{3 * mib + 5, device};
  const Managed twin{memory.bytes, device};
  void* block = allocate_filled(pool, memory.bytes, 2, stream);
  std::memset(memory.data, 1, memory.bytes);
  managed::prefetch(memory.data + mib, mib, device, stream);
  fill(memory.data + 10, 3, 2 * mib, stream);
  copy(memory.data + 20, block, mib, stream);
  copy(twin.data, memory.data, memory.bytes, stream);
  copy(block, twin.data + 20 + mib, mib - 10, stream);
  EXPECT_TRUE(holds(block, mib - 10, 3, stream));
  EXPECT_TRUE(all_equal(twin.data, 10, 1) && all_equal(twin.data + 10, 10, 3) &&
              all_equal(twin.data + 20, mib, 2));
  EXPECT_TRUE(all_equal(twin.data + 2 * mib + 10, mib - 5, 1));
  EXPECT_EQ(std::memcmp(twin.data, memory.data, memory.bytes), 0);
}

TEST_P(ManagedMemory, AKibibyteAttachedToTheHostWorksOnBothSides) {
  const Managed memory{1024, device, {.attach = managed::Attach::host}};
  EXPECT_EQ(managed::find(memory.data).value().attach, managed::Attach::host);
  std::memset(memory.data, 5, 1024);
  {
    const managed::Scope scope{memory.data + 256, 768, Access::write, stream};
    EXPECT_TRUE(holds(scope.data(), 768, 5, stream));
    fill(scope.data(), 6, 512, stream);
  }
  stream.synchronize();
  EXPECT_TRUE(all_equal(memory.data, 256, 5) && all_equal(memory.data + 256, 512, 6) &&
              all_equal(memory.data + 768, 256, 5));
}

TEST_P(ManagedMemory, SaysTruthfullyWhetherPagesMigrate) {
  const managed::Support support = managed::support(device);
  const Managed memory{mib, device};
  EXPECT_TRUE(support.available);
  EXPECT_EQ(managed::find(memory.data).value().trap, support.trap);
  std::memset(memory.data, 1, mib);
  managed::prefetch(memory.data, mib, device, stream);
  stream.synchronize();
  if (!support.observable) {
    EXPECT_ERROR(unsupported, managed::residence(memory.data, 1), "does not say");
    EXPECT_ERROR(unsupported, managed::stats(memory.data), "does not say");
    return;
  }
  EXPECT_EQ(memory.stats().bytes_to_device, support.migrates ? mib : 0);
  EXPECT_TRUE(is_on(memory.data, mib, {support.migrates ? device : Device{"host"}}));
  EXPECT_TRUE(all_equal(memory.data, mib, 1));
  EXPECT_EQ(memory.stats().bytes_to_host, support.migrates ? mib : 0);
}

TEST_P(ManagedMemory, WorkThatIsQueuedOutlastsTheFree) {
  void* data = managed::allocate(mib, device);
  void* block = pool.allocate(mib, stream);
  {
    const sim::Hold hold{stream};
    fill(data, 9, mib, stream);
    copy(block, data, mib, stream);
    managed::free(data);
    EXPECT_FALSE(managed::find(data));
  }
  EXPECT_TRUE(holds(block, mib, 9, stream));
}

TEST_P(ManagedMemory, TheCApiGivesTheSameAnswers) {
  const char* name = device.name().c_str();
  void* data = &pool;
  for (const char* options : {"attach=0", "attach=single", "trap=driver", "largest_fault=5000"}) {
    EXPECT_EQ(forebay_managed_allocate(name, 1, options, &data), FOREBAY_ERROR_INVALID_ARGUMENT);
    EXPECT_EQ(data, nullptr);
  }
  ASSERT_EQ(forebay_managed_allocate(name, small_page, "attach=host", &data), FOREBAY_OK);
  EXPECT_EQ(managed::find(data)->attach, managed::Attach::host);
  EXPECT_EQ(forebay_managed_advise(data, 1, FOREBAY_ADVICE_SET_READ_MOSTLY, "ignored"), FOREBAY_OK);
  EXPECT_EQ(forebay_managed_advise(data, 1, FOREBAY_ADVICE_SET_ACCESSED_BY, "none"),
            FOREBAY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(forebay_managed_advise(data, 1, 258, name), FOREBAY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(forebay_managed_prefetch(data, 1, name, stream.c_handle()), FOREBAY_OK);

  Ids answers(2, unwritten);
  const int attributes[] = {FOREBAY_ATTRIBUTE_READ_MOSTLY, FOREBAY_ATTRIBUTE_LAST_PREFETCH};
  void* const results[] = {answers.data(), &answers[1]};
  const std::size_t sizes[] = {4, 4};
  EXPECT_EQ(forebay_managed_query_many(data, 1, attributes, results, nullptr, 2),
            FOREBAY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(forebay_managed_query_many(data, 1, attributes, results, sizes, 2), FOREBAY_OK);
  EXPECT_EQ(answers, (Ids{1, id(device)}));

  void* on_device = nullptr;
  forebay_managed_scope* scope = nullptr;
  ASSERT_EQ(forebay_managed_open(data, 64, FOREBAY_WRITE, stream.c_handle(), &on_device, &scope), FOREBAY_OK);
  fill(on_device, 4, 64, stream);
  forebay_managed_scope_close(scope);
  stream.synchronize();
  EXPECT_TRUE(all_equal(data, 64, 4));

  std::uint64_t observable = 2;
  std::uint64_t faults = 0;
  EXPECT_EQ(forebay_managed_support(name, "observable", &observable), FOREBAY_OK);
  const forebay_status expected = observable == 1 ? FOREBAY_OK : FOREBAY_ERROR_UNSUPPORTED;
  EXPECT_EQ(forebay_managed_stat(data, "faults", &faults), expected);
  EXPECT_EQ(forebay_managed_residence(data, answers.data(), 2), expected);
  if (observable == 1) {
    const bool duplicated = managed::support(device).migrates;
    EXPECT_EQ(answers,
              duplicated ? (Ids{id(device), FOREBAY_ID_HOST}) : (Ids{FOREBAY_ID_HOST, FOREBAY_ID_NONE}));
  }
  EXPECT_EQ(forebay_managed_free(data, stream.c_handle()), FOREBAY_OK);
  stream.synchronize();
}

}  // namespace
}  // namespace forebay::test
