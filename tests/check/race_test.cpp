// Stream order. Most of these let the racing work finish first: a finding must not depend on timing.
#include <array>
#include <future>

#include "check/fixture.hpp"
#include "support/random.hpp"

namespace forebay::test {
namespace {

constexpr std::size_t block_bytes = 1000;

/// Lets a stream finish in a way that orders nothing, as far as Forebay can know.
void happen_to_finish(const Stream& stream) {
  const auto reached = std::make_shared<std::promise<void>>();
  stream.call([reached] { reached->set_value(); });
  reached->get_future().wait();
}

class Race : public testing::Test {
 public:
  void TearDown() override {
    device.synchronize();
    EXPECT_TRUE(found_nothing());
  }

  [[nodiscard]] void* produce(const Stream& on) const {
    const LabelScope scope{"batch"};
    return allocate_filled(pool, block_bytes, 1, on);
  }
  static void read(const void* block, const Stream& on) {
    on.launch([] {}, {{block, block_bytes}}, {});
  }
  static void write(void* block, const Stream& on) {
    on.launch([] {}, {}, {{block, block_bytes}});
  }
  void finish(void* block) const {
    device.synchronize();
    pool.free(block, producer);
  }

  Device device{"sim:0"};
  Stream producer{device};
  Stream consumer{device};
  Pool pool{device};
};

TEST_F(Race, APipelineThatLacksItsRecordUseIsReportedOnceWhicheverStreamIsAhead) {
  for (const bool consumer_is_held : {false, true}) {
    for (const bool declared : {false, true}) {
      std::optional<Stall> stall;
      if (consumer_is_held) stall.emplace(consumer);
      for (int batch = 0; batch < 5; ++batch) {
        void* block = produce(producer);
        consumer.wait(producer.record());
        read(block, consumer);
        if (!consumer_is_held) happen_to_finish(consumer);
        if (declared) record_use(block, consumer);
        pool.free(block, producer);
      }
      stall.reset();
      device.synchronize();
      EXPECT_TRUE(declared ? found_nothing()
                           : found(Kind::race, {"\"batch\"", "1000 bytes", "record_use",
                                                "launch was queued at", "allocated at", "freed at"}));
    }
  }
}

TEST_F(Race, EachKindOfWorkRacesWithAnotherStreamsWrite) {
  std::array<char, block_bytes> host{};
  const std::vector<std::pair<std::string_view, std::function<void(void*)>>> works{
      {"a copy", [&](void* block) { copy(host.data(), block, block_bytes, consumer); }},
      {"a copy", [&](void* block) { copy(block, host.data(), block_bytes, consumer); }},
      {"a fill", [&](void* block) { fill(offset(block, 999), 0, 1, consumer); }},
      {"a launch", [&](void* block) { read(block, consumer); }}};
  for (const auto& [name, work] : works) {
    void* block = produce(producer);
    happen_to_finish(producer);
    work(block);
    finish(block);
    EXPECT_TRUE(found(Kind::race, {name, "is not ordered after a fill", "later", "earlier"}));
  }
}

TEST_F(Race, TwoReadsOrTwoRangesThatOnlyTouchAreNoRace) {
  void* block = produce(producer);
  producer.synchronize();
  read(block, producer);
  read(block, consumer);
  device.synchronize();
  fill(block, 1, 500, producer);
  fill(offset(block, 500), 2, 500, consumer);
  finish(block);
}

TEST_F(Race, EveryWayOfOrderingTwoStreamsIsUnderstood) {
  const Stream host = Device{"host"}.default_stream();
  const auto through = [&](const Stream& between) {
    between.wait(producer.record());
    consumer.wait(between.record());
  };
  const std::vector<std::function<void()>> orders{
      [&] { consumer.wait(producer.record()); },
      [&] { producer.synchronize(); },
      [&] { producer.record().synchronize(); },
      [&] { device.synchronize(); },
      [&] { on_threads(1, [&](std::size_t) { producer.synchronize(); }); },
      [&] { Stream::wrap(device, producer.native_handle()).synchronize(); },
      [&] { Stream::borrow(device, consumer.native_handle()).wait(producer.record()); },
      [&] { through(Stream{Device{"sim:1"}}); },
      [&] { through(host); },
      [&] {
        for (const Event end = producer.record(); !end.done();) std::this_thread::yield();
      }};
  for (std::size_t index = 0; index < orders.size(); ++index) {
    void* block = produce(producer);
    orders[index]();
    write(block, consumer);
    pool.free(block, consumer);
    EXPECT_TRUE(found_nothing()) << index;
  }
}

TEST_F(Race, AnEventDoesNotCoverLaterWork) {
  void* block = produce(producer);
  const Event early = producer.record();
  write(block, producer);
  consumer.wait(early);
  early.synchronize();
  read(block, consumer);
  finish(block);
  EXPECT_TRUE(found(Kind::race));
}

TEST_F(Race, ANewStreamDoesNotFollowTheOneWhoseHandleItTakesButTheDeviceDoes) {
  void* block = pool.allocate(block_bytes, producer);
  write(block, Stream{device});
  write(block, Stream{device});
  EXPECT_TRUE(found(Kind::race));
  finish(block);
}

TEST_F(Race, RecordUseCoversWorkUpToTheFreeButOnABorrowedStreamOnlyWhatCameBefore) {
  for (const bool borrowed : {false, true}) {
    void* block = pool.allocate(block_bytes, producer);
    record_use(block, borrowed ? Stream::borrow(device, consumer.native_handle()) : consumer);
    read(block, consumer);
    pool.free(block, producer);
    EXPECT_TRUE(borrowed ? found(Kind::race) : found_nothing());
  }
}

TEST_F(Race, AFreeThatWaitsForAnUnlockIsJudgedThen) {
  for (const Stream& user : {producer, consumer}) {
    void* block = pool.allocate(block_bytes, producer);
    lock(block);
    pool.free(block, producer);
    read(block, user);
    unlock(block);
    EXPECT_TRUE(user == producer ? found_nothing() : found(Kind::race));
  }
}

TEST_F(Race, AFreeInACallbackFollowsThatCallbacksStream) {
  void* block = pool.allocate(block_bytes, producer);
  read(block, consumer);
  consumer.call([this, block] { pool.free(block, producer); });
}

TEST_F(Race, AFunctionThatHoldsABufferKeepsItAndOneThatHoldsOnlyItsAddressDoesNot) {
  for (const bool holds_handle : {true, false}) {
    Buffer buffer = pool.buffer(block_bytes, "shared", producer);
    consumer.launch([kept = holds_handle ? buffer : Buffer{}] {}, {{buffer.data(), block_bytes}}, {});
    happen_to_finish(consumer);
    buffer.reset();
    EXPECT_TRUE(holds_handle ? found_nothing() : found(Kind::race, {"\"shared\""}));
  }
}

TEST_F(Race, AFunctionKeepsEachOfManyBuffersThatItHolds) {
  std::vector<Buffer> buffers;
  std::vector<Range> ranges;
  while (buffers.size() < 200) {
    ranges.push_back({buffers.emplace_back(pool.buffer(block_bytes, "shared", producer)).data(), 1});
  }
  consumer.launch([buffers] {}, ranges, {});
  happen_to_finish(consumer);
}

/// A copy of it drops a handle, as another thread may at that moment.
struct DropsWhenCopied {
  explicit DropsWhenCopied(Buffer& to_drop) : handle{&to_drop} {}
  DropsWhenCopied(const DropsWhenCopied& other) : handle{other.handle} { handle->reset(); }
  DropsWhenCopied(DropsWhenCopied&&) = default;

  Buffer* handle;
};

TEST_F(Race, AFunctionKeepsItsBufferWhileAnotherHandleGoes) {
  const Buffer buffer = pool.buffer(block_bytes, "shared", producer);
  Buffer other = buffer;
  consumer.launch([buffer, dropper = DropsWhenCopied{other}] {}, {{buffer.data(), block_bytes}}, {});
  happen_to_finish(consumer);
}

TEST_F(Race, AnArraysHostSideThatIsHandedOutForWritingFollowsItsUpload) {
  const Array<char> array{Shape{3}, {'a', 'b', 'c'}, {pool, producer}};
  static_cast<void>(array.read_device());
  fill(array.write_host().data(), 0, 3, consumer);
  consumer.synchronize();
}

TEST_F(Race, ABlockUsedBeforeItsAllocationsTurnRacesWithTheLastOwner) {
  for (const bool waits : {false, true}) {
    pool.free(produce(producer), producer);
    void* block = pool.allocate(block_bytes, producer);
    if (waits) consumer.wait(producer.record());
    write(block, consumer);
    finish(block);
    EXPECT_TRUE(waits ? found_nothing() : found(Kind::race, {"after its allocation", "\"batch\""}));
  }
}

TEST_F(Race, ThePoolsOwnHandOverOrdersItsBlockAndExcusesNothingElse) {
  const Pool tight{device, {.limit = page}};
  const Stream third{device};
  void* unrelated = pool.allocate(block_bytes, producer);
  Stall stall{producer};
  write(unrelated, producer);
  tight.free(allocate_filled(tight, 1500 * kib, 1, producer), producer);
  void* taken = tight.allocate(1500 * kib, consumer);
  read(taken, consumer);
  read(unrelated, consumer);
  read(taken, third);
  stall.release();
  finish(unrelated);
  tight.free(taken, consumer);
  const std::vector<Finding> findings = take_findings();
  ASSERT_EQ(findings.size(), 2U);
  EXPECT_EQ(findings[0].bytes, block_bytes);
  EXPECT_TRUE(mentions(findings[1].report, {"after its allocation"}));
}

TEST_F(Race, AnotherDevicesStreamKeepsABlockButStillRaces) {
  const Stream far{Device{"sim:1"}};
  for (const bool waits : {true, false}) {
    void* block = produce(producer);
    if (waits) far.wait(producer.record());
    read(block, far);
    pool.free(block, producer);
    EXPECT_TRUE(waits ? found_nothing() : found(Kind::race, {"sim:1"}));
    far.synchronize();
  }
}

TEST_F(Race, ClosingAScopeFreesItsScratchMemory) {
  const Workspace scratch{producer, {.device_bytes = 4096, .name = "step", .device_pool = pool}};
  {
    const auto scope = scratch.open();
    read(scratch.allocate_device(block_bytes), consumer);
  }
  EXPECT_TRUE(found(Kind::race, {"\"step\"", "the free of"}));
}

/// The order of a random program, as the set of operations that come before each stream's next.
class OrderModel {
 public:
  static constexpr std::size_t streams = 4;

  /// Whether it races.
  bool access(std::size_t stream, std::size_t part, bool writes) {
    bool races = false;
    for (std::size_t index = 0; index < accesses_.size(); ++index) {
      const bool ordered = ((before_[stream] | awaited_) >> index & 1) != 0;
      races |= !ordered && accesses_[index].first == part && (writes || accesses_[index].second);
    }
    before_[stream] |= std::uint64_t{1} << accesses_.size();
    accesses_.emplace_back(part, writes);
    return races;
  }
  void wait(std::size_t waiting, std::size_t awaited) { before_[waiting] |= before_[awaited]; }
  void synchronize(std::size_t stream) { awaited_ |= before_[stream]; }

 private:
  std::vector<std::pair<std::size_t, bool>> accesses_;
  std::array<std::uint64_t, streams> before_{};
  std::uint64_t awaited_{};
};

TEST_F(Race, ARandomProgramsFirstRaceIsFoundAtOnceAndNothingBeforeIt) {
  std::vector<Stream> streams;
  while (streams.size() < OrderModel::streams) streams.emplace_back(device);
  for (std::uint64_t seed = first_seed(); seed < first_seed() + seed_count(40); ++seed) {
    Random random{seed};
    OrderModel model;
    void* block = pool.allocate(block_bytes, producer);
    bool raced = false;
    for (int step = 0; step < 60 && !raced; ++step) {
      const std::size_t stream = random.below(streams.size());
      if (random.one_in(8)) {
        streams[stream].synchronize();
        model.synchronize(stream);
      } else if (!random.one_in(3)) {
        const std::size_t awaited = random.below(streams.size());
        streams[stream].wait(streams[awaited].record());
        model.wait(stream, awaited);
      } else {
        const std::size_t part = random.below(3);
        const bool writes = random.one_in(3);
        const std::vector<Range> range{{offset(block, 100 * part), 100}};
        streams[stream].launch([] {}, range, writes ? range : std::vector<Range>{});
        raced = model.access(stream, part, writes);
        ASSERT_EQ(!take_findings().empty(), raced) << "FOREBAY_TEST_SEED=" << seed << ", step " << step;
      }
    }
    finish(block);
  }
}

}  // namespace
}  // namespace forebay::test
