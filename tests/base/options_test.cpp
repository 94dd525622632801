#include "base/options.hpp"

#include <forebay/size.hpp>

#include <cstdlib>
#include <limits>
#include <string>

#include "support/checks.hpp"
#include "support/random.hpp"

namespace forebay::test {
namespace {

constexpr std::size_t most = std::numeric_limits<std::size_t>::max();

detail::Options for_process(std::string_view pairs) {
  return detail::parse_options(pairs, detail::OptionScope::process);
}

TEST(Size, TakesBinaryAndDecimalUnitsInAnyCase) {
  const std::pair<const char*, std::size_t> cases[]{
      {"0", 0},
      {"4096", 4096},
      {" 12 B ", 12},
      {"1k", kib},
      {"64MiB", 64 * mib},
      {"2G", 2 * gib},
      {"1tIb", 1024 * gib},
      {"3KB", 3000},
      {"1.5 GB", 1'500'000'000},
      {".5K", 512},
      {"2.", 2},
      {"0.1GB", 100'000'000},
      {"18446744073709551615", most},
  };
  for (const auto& [text, bytes] : cases) EXPECT_EQ(parse_size(text), bytes) << text;
}

TEST(Size, RefusesAnythingElseAndQuotesIt) {
  for (const char* text :
       {"", " ", ".", "MiB", "-1", "+1", "1e3", "0x10", "1.2.3", "1 2", "5 apples", "1Ki", "1PiB"}) {
    EXPECT_ERROR(invalid_argument, parse_size(text), "'" + std::string{text} + "' is not a size");
  }
  EXPECT_ERROR(invalid_argument, parse_size("1.5"), "whole number of bytes");
  for (const char* text : {"18446744073709551616", "16777216T", "18446744073709551.999KB"}) {
    EXPECT_ERROR(invalid_argument, parse_size(text), text, "too large");
  }
}

TEST(Size, IsWrittenForPeople) {
  const std::pair<std::size_t, const char*> cases[]{
      {0, "0 B"},           {100, "100 B"},     {1023, "1023 B"},         {1024, "1 KiB"},  {1536, "1.5 KiB"},
      {10 * mib, "10 MiB"}, {gib - 1, "1 GiB"}, {1546 * mib, "1.51 GiB"}, {most, "16 EiB"},
  };
  for (const auto& [bytes, text] : cases) EXPECT_EQ(format_size(bytes), text);
}

TEST(Size, ReadsBackWhatItWroteToWithinRounding) {
  Random random{first_seed()};
  for (int round = 0; round < 1000; ++round) {
    const std::size_t bytes = random.size(49);
    const auto exact = static_cast<double>(bytes);
    EXPECT_NEAR(static_cast<double>(parse_size(format_size(bytes))), exact, exact * 0.006) << bytes;
  }
}

TEST(Options, APoolsAreReadWithBlanksAndEmptyEntriesIgnored) {
  const PoolOptions options = PoolOptions::parse(
      " limit = 1.5 GiB,, "
      "strategy=EXACT,step=1K,memory=pinned,initial=2M,release_threshold=0,pending_limit=3M,");
  EXPECT_EQ(options.limit, 1536 * mib);
  EXPECT_EQ(options.strategy, Strategy::exact);
  EXPECT_EQ(options.step, kib);
  EXPECT_EQ(options.memory, MemoryKind::pinned);
  EXPECT_EQ(options.initial, 2 * mib);
  EXPECT_EQ(options.release_threshold, 0U);
  EXPECT_EQ(options.pending_limit, 3 * mib);
  EXPECT_FALSE(PoolOptions::parse("step=1").limit.has_value());
  EXPECT_EQ(PoolOptions::parse("limit=1,limit=2").limit, 2U);
}

TEST(Options, TheProcessHasDefaultsThatEachKeyChanges) {
  const detail::Options usual = for_process("");
  EXPECT_EQ(usual.sim_devices, 2U);
  EXPECT_EQ(usual.sim_memory, 16 * gib);
  EXPECT_TRUE(!usual.sim_strict && usual.sim_virtual_memory && usual.system_membarrier &&
              usual.system_mremap);

  const detail::Options set = for_process(
      "device=sim:1,sim.devices=0,sim.memory=1G,sim.strict=on,sim.virtual_memory=off,system.membarrier=0,"
      "system.mremap=False,limit=4M");
  EXPECT_EQ(set.device, "sim:1");
  EXPECT_EQ(set.sim_devices, 0U);
  EXPECT_EQ(set.sim_memory, gib);
  EXPECT_EQ(set.pool.limit, 4 * mib);
  EXPECT_TRUE(set.sim_strict && !set.sim_virtual_memory && !set.system_membarrier && !set.system_mremap);
}

TEST(Options, AnErrorNamesTheKeyAndWhatWouldDo) {
  EXPECT_ERROR(invalid_argument, PoolOptions::parse("limt=1"), "unknown option 'limt'", "limit, strategy");
  EXPECT_ERROR(invalid_argument, PoolOptions::parse("sim.strict=on"), "sim.strict", "FOREBAY_OPTIONS");
  EXPECT_ERROR(invalid_argument, PoolOptions::parse("limit"), "limit=VALUE");
  EXPECT_ERROR(invalid_argument, PoolOptions::parse("limit= "), "limit=VALUE");
  EXPECT_ERROR(invalid_argument, PoolOptions::parse("limit=lots"), "option 'limit'", "'lots'");
  EXPECT_ERROR(invalid_argument, PoolOptions::parse("strategy=fast"), "option 'strategy'", "heap, exact");
  EXPECT_ERROR(invalid_argument, for_process("=1"), "unknown option ''", "sim.memory");
  EXPECT_ERROR(invalid_argument, for_process("sim.strict=maybe"), "on, off");
  for (const std::string count : {"65", "-1", "2x", "99999999999999999999"}) {
    EXPECT_ERROR(invalid_argument, for_process("sim.devices=" + count), count, "0 to 64");
  }
}

TEST(Options, TheVariableIsReadUntilItIsWellFormedAndThenKept) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto read_in_new_process = [] {
    setenv("FOREBAY_OPTIONS", "sim.devices=many", 1);
    EXPECT_ERROR(invalid_argument, detail::process_options(), "FOREBAY_OPTIONS", "sim.devices");
    for (const char* value : {"sim.devices=3", "sim.devices=4"}) {
      setenv("FOREBAY_OPTIONS", value, 1);
      EXPECT_EQ(detail::process_options().sim_devices, 3U);
    }
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(read_in_new_process(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace forebay::test
