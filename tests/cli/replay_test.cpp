#include <gmock/gmock.h>
#include <forebay/forebay.hpp>

#include "bench/thread_pair.hpp"
#include "failure.hpp"
#include "replay/script.hpp"
#include "replay/stamper.hpp"
#include "replay/timing.hpp"

namespace forebay::cli {
namespace {

using testing::HasSubstr;

TEST(Script, ReusesSlotsAndFreesWhatTheTraceLeavesLive) {
  using enum Trace::Event::Kind;
  Trace trace;
  trace.streams = 2;
  for (const std::uint64_t bytes : {10, 20, 30}) trace.allocations.push_back({bytes});
  for (const Trace::Event& event : std::vector<Trace::Event>{
           {0, 0, 0, allocate}, {1, 1, 1, allocate}, {2, 0, 0, step}, {3, 0, 1, free}, {4, 2, 0, allocate}}) {
    trace.events.push_back(event);
  }
  const Script script = make_script(trace);
  std::string text;
  for (const Call& call : script.calls) {
    text += (call.frees ? "-" : "+") + std::to_string(call.bytes) + "#" + std::to_string(call.slot) + "@" +
            std::to_string(call.stream) + " ";
  }
  EXPECT_EQ(text, "+10#0@0 +20#1@1 -10#0@1 +30#0@0 -30#0@0 -20#1@1 ");
  EXPECT_EQ(script.slots, 2);
  EXPECT_EQ(script.allocations(), 3);
}

TEST(Script, HasHeldBlocksAndUsesAndRetriesFailuresOnRequest) {
  const Trace trace = read_trace(FOREBAY_SAMPLES "/own.csv");
  const Script script = make_script(trace);
  EXPECT_EQ(script.calls[0].bytes, 500);
  EXPECT_TRUE(script.calls[3].uses);
  EXPECT_EQ(script.calls[3].slot, script.calls[1].slot);
  EXPECT_EQ(script.calls[3].stream, 1);
  EXPECT_EQ(script.allocations(), 3);
  EXPECT_EQ(make_script(trace, FailedRequests::retry).allocations(), 4);
}

struct SpellingAllocator {
  std::string* text;

  void allocate(std::size_t /*bytes*/, std::size_t /*stream*/, void*& /*block*/) const { *text += '+'; }
  void free(void* /*block*/, std::size_t /*stream*/) const { *text += '-'; }
  void use(void* /*block*/, std::size_t /*stream*/) const { *text += '~'; }
};

TEST(Script, IsPlayedWithOrWithoutUses) {
  const auto played = [](const Script& script) {
    std::string text;
    void* slot = nullptr;
    play(script, &slot, SpellingAllocator{&text});
    return text;
  };
  EXPECT_EQ(played({{{.bytes = 8}, {.frees = true}}, 1, 1, 0}), "+-");
  EXPECT_EQ(played({{{.bytes = 8}, {.uses = true}, {.frees = true}}, 1, 1, 1}), "+~-");
}

TEST(Timing, ContendersTakeTurns) {
  Progress progress{1};
  double turn = 0;
  const Round round = [&] { return ++turn; };
  EXPECT_EQ(interleave({round, round}, 1e-12, progress), (std::vector<Samples>{{1, 3, 5}, {2, 4, 6}}));
}

TEST(Timing, RatiosAreTakenRoundByRound) {
  EXPECT_EQ(median({4, 1, 2, 100}), 3);
  EXPECT_EQ(median_ratio({1, 10, 300}, {2, 5, 100}), 2);
  using Values = std::vector<std::optional<double>>;
  EXPECT_DOUBLE_EQ(*geometric_mean(Values{2, 8}, std::identity{}), 4);
  EXPECT_FALSE(geometric_mean(Values{2, std::nullopt}, std::identity{}));
}

TEST(ThreadPair, AFailureOnOneSideEndsTheOthersWait) {
  ThreadPair duet;
  const auto wait_for_ever = [&] { EXPECT_FALSE(duet.await([] { return false; })); };
  EXPECT_THROW(std::ignore = duet.run(wait_for_ever, [] { throw Exhausted{"full"}; }), Exhausted);
}

enum class Method : std::uint8_t { launch, copy };

class Stamps : public testing::TestWithParam<Method> {
 public:
  static constexpr std::size_t bytes = 5 * 4096 + 3;

  static std::vector<Device> devices() {
    return {Device{"host"}, Device{"sim:0"}, sim::add_device({.strict = true})};
  }

  /// What the stamper says of a block after one bit of it, if any, is flipped.
  static std::string verdict(const Device& device, std::optional<std::size_t> flipped) {
    const Stream stream{device};
    const Pool pool{device};
    // The staging area is smaller than the block, which is therefore read in pieces.
    const auto stamper =
        GetParam() == Method::launch ? make_launch_stamper(stream) : make_copy_stamper(stream, 8192);
    const StampedBlock block{static_cast<std::byte*>(pool.allocate_aligned(bytes, 4096, stream)), bytes, 7};
    stamper->stamp({block});
    if (flipped) stream.launch([&] { block.data[*flipped] ^= std::byte{1}; }, {}, {{block.data, bytes}});
    stamper->check({block});
    pool.free(block.data, stream);
    try {
      stamper->settle();
      return "intact";
    } catch (const WorkFailed& error) {
      return error.what();
    }
  }
};

TEST_P(Stamps, AnUntouchedBlockPasses) {
  for (const Device& device : devices()) EXPECT_EQ(verdict(device, std::nullopt), "intact") << device.name();
}

TEST_P(Stamps, OneWrongBitIsFoundAtEitherEndAndInEveryPage) {
  for (const Device& device : devices()) {
    for (const std::size_t offset : {0UL, 7UL, 4096UL, 8192UL, 12'290UL, 16'384UL, bytes - 1}) {
      EXPECT_THAT(verdict(device, offset), HasSubstr("offset " + std::to_string(offset) + " of allocation 7"))
          << device.name();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(By, Stamps, testing::Values(Method::launch, Method::copy),
                         [](const auto& test) { return test.param == Method::launch ? "launch" : "copy"; });

}  // namespace
}  // namespace forebay::cli
