#include <forebay/forebay.h>
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <random>

#include "cli/scratch.hpp"

namespace forebay::cli {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;

constexpr std::size_t mib = 1 << 20;

/// Blocks of 0 B to 2 MiB, allocated and freed on any of four streams; some are never freed.
std::string tangled_trace() {
  std::mt19937 random{1};
  std::vector<bool> live(40);
  std::string text = "op,id,size,stream\n";
  for (int i = 0; i < 1000; ++i) {
    const std::size_t id = random() % live.size();
    const std::size_t bound = std::size_t{1} << (random() % 22);
    text += live[id] ? "free," + std::to_string(id) + ","
                     : "alloc," + std::to_string(id) + "," + std::to_string(random() % bound);
    text += "," + std::to_string(random() % 4) + "\n";
    live[id] = !live[id];
  }
  return text;
}

json named(const json& items, const std::string& name) {
  for (const json& item : items) {
    if (item.at("name") == name) return item;
  }
  throw std::runtime_error{"nothing is named " + name + " in " + items.dump()};
}

class Command : public testing::Test, public Scratch {
 public:
  Command() {
    // The peak is 9 MiB, and the last block fits only if the first one's pages are moved or released.
    write("gap.csv", "op,id,size\nalloc,a,4194304\nalloc,b,1048576\nfree,a,4194304\nalloc,c,8388608\n");
    write("tangled.csv", tangled_trace());
  }

  [[nodiscard]] std::string output(const std::string& line) const {
    const Outcome outcome = run(line);
    EXPECT_EQ(outcome.status, 0) << line;
    EXPECT_EQ(outcome.err, "") << line;
    return outcome.out;
  }

  [[nodiscard]] json report(const std::string& line) const { return json::parse(output(line + " --json")); }

  void expect_failure(const std::string& line, int status, const std::string& message) const {
    const Outcome outcome = run(line);
    EXPECT_EQ(outcome.status, status) << line;
    EXPECT_THAT(outcome.err, HasSubstr(message)) << line;
    EXPECT_EQ(outcome.out, "") << line;
  }

  void expect_fit_is_tight(const std::string& line, const std::string& options) const {
    const std::size_t limit = report(line + " --fit --options " + options).at("smallest_limit_bytes");
    const std::string limited = line + " --options " + options + ",limit=";
    EXPECT_LE(report(limited + std::to_string(limit)).at("peak_reserved_bytes"), limit);
    EXPECT_EQ(run(limited + std::to_string(limit - 1)).status, 1);
  }
};

TEST_F(Command, HelpHasExamplesAndVersionIsTheLibrarys) {
  for (const std::string subcommand : {"", "info", "replay", "bench"}) {
    EXPECT_THAT(output("forebay " + subcommand + " --help"),
                AllOf(HasSubstr("Examples:"), HasSubstr("Usage: forebay " + subcommand)));
  }
  EXPECT_EQ(output("forebay --version"), std::string{"forebay "} + forebay_version() + "\n");
}

TEST_F(Command, BadInputExitsWithTwo) {
  write("bad.csv", "op,id,size\nfree,1,8\nfree,1,8\n");
  expect_failure("forebay", 2, "name a subcommand");
  expect_failure("forebay reply", 2, "'reply' is not a subcommand");
  expect_failure("forebay run --hip ./program -v", 2, "'./program' was not expected; put -- before");
  expect_failure("forebay convert gap.csv out.csv", 2, "-o names its output");
  expect_failure("forebay replay - - <gap.csv", 2, "only once");
  expect_failure("forebay replay", 2, "forebay replay --help");
  expect_failure("forebay replay gap.csv --fast", 2, "'--fast' is not an option");
  expect_failure("forebay replay gap.csv --streams 0", 2, "--streams");
  expect_failure("forebay replay gap.csv --streams -1", 2, "--streams");
  expect_failure("forebay replay gap.csv --device tpu:0", 2, "tpu");
  expect_failure("forebay replay gap.csv --options colour=red", 2, "limit");
  expect_failure("forebay replay gap.csv bad.csv --json", 2, "bad.csv:3: id '1' is freed twice");
  expect_failure("forebay bench --rows nothing", 2, "--list");
  expect_failure("forebay bench --seconds nan", 2, "--seconds");
  expect_failure("forebay bench --alone --options limit=1", 2, "2 MiB");
}

TEST_F(Command, FailedWorkExitsWithOne) {
  write("huge.csv", "op,id,size\nalloc,1,18446744073709551615\n");
  expect_failure("forebay replay gap.csv -d sim:0 --options limit=8MiB", 1, "8 MiB");
  expect_failure("forebay replay huge.csv -d sim:0 --verify --fit", 1, "huge.csv");
  expect_failure("forebay replay gap.csv -d sim:0 >/dev/full", 1, "cannot write");
}

TEST_F(Command, InfoListsDevicesAndExplainsAbsentBackEnds) {
  const json info =
      report("FOREBAY_OPTIONS=device=sim:2,sim.devices=3,sim.memory=1GiB,sim.strict=on forebay info");
  EXPECT_EQ(info.at("default_device"), "sim:2");
  EXPECT_EQ(named(info.at("devices"), "sim:2").at("total_bytes"), 1024 * mib);
  EXPECT_EQ(named(info.at("devices"), "sim:2").at("host_accessible"), false);
  EXPECT_EQ(named(info.at("devices"), "host").at("alignment"), 64);
  EXPECT_EQ(named(info.at("backends"), "sim").at("devices"), 3);
  for (const json& backend : info.at("backends")) {
    if (backend.at("state") != "present") {
      EXPECT_NE(backend.at("reason"), "") << backend;
    }
  }
  EXPECT_THAT(output("forebay info"), AllOf(HasSubstr("(default)"), HasSubstr("sim:1"), HasSubstr("16 GiB")));
}

TEST_F(Command, ReplayReportsARecordedTrace) {
  const json result = report("forebay replay -d sim:0 '" + recorded("sklearn_pandas_pipeline") + "'");
  EXPECT_EQ(result.at("allocations"), 115'397);
  EXPECT_EQ(result.at("peak_live_bytes"), 578'528'439);
  EXPECT_GE(result.at("peak_reserved_bytes"), result.at("peak_live_bytes"));
  EXPECT_GT(result.at("ns_per_allocation"), 0);
  EXPECT_FALSE(result.contains("smallest_limit_bytes"));
}

TEST_F(Command, ReplayCountsTheDriversCallsColdAndInEachWarmStep) {
  write("steps.csv",
        "op,id,size\nalloc,a,104857600\nfree,a,\nstep,,\nstep,,\nalloc,b,104857600\nstep,,\nfree,b,\n");
  const json kept = report("forebay replay steps.csv -d sim:0");
  EXPECT_GT(kept.at("handles_created"), 0);
  // A create and a map for each.
  EXPECT_GT(kept.at("driver_calls"), 2 * kept.at("handles_created").get<int>());
  EXPECT_EQ(kept.at("warm_step_calls"), json::array({0, 0, 0}));
  EXPECT_GT(kept.at("near_limit").at("cold_calls"), 0);
  EXPECT_EQ(kept.at("near_limit").at("warm_step_calls"), json::array({0, 0, 0}));

  // Each block is now one allocation from the driver, and one release.
  const std::string line = "forebay replay steps.csv -d sim:0 --options strategy=exact,release_threshold=0";
  const json released = report(line);
  EXPECT_EQ(released.at("handles_created"), 2);
  EXPECT_EQ(released.at("warm_step_calls"), json::array({2, 0, 2}));
  EXPECT_THAT(output(line), AllOf(HasSubstr("At 1.05 of live"), HasSubstr("1.3, at most 2")));
}

TEST_F(Command, ATraceWithNoStepsIsOneStepAndMayHaveNoRoomNearItsPeak) {
  const json result = report("forebay replay gap.csv -d sim:0");
  EXPECT_EQ(result.at("warm_step_calls").size(), 1);
  EXPECT_TRUE(result.at("near_limit").is_null());
  EXPECT_THAT(output("forebay replay gap.csv -d sim:0"), HasSubstr("no room"));
  const json rows = report("forebay bench gap.csv --alone --rows calls-near-limit,handles").at("rows");
  EXPECT_EQ(named(rows, "calls-near-limit").at("status"), "missed");
  EXPECT_EQ(named(rows, "handles").at("status"), "unmeasured");
  write("one.csv", "op,id,size\nalloc,1,4194304\n");
  EXPECT_THAT(output("forebay bench gap.csv one.csv --alone --rows calls-near-limit"),
              testing::ContainsRegex("of live +inf "));
}

TEST_F(Command, ReplayReadsStandardInput) {
  EXPECT_EQ(report("gzip <gap.csv | forebay replay - -d host").at("peak_live_bytes"), 9 * mib);
}

TEST_F(Command, SeveralFilesGiveOneReportWithGeometricMeans) {
  const std::string line = "forebay replay gap.csv tangled.csv -d sim:0";
  const json result = report(line);
  const double first = result.at("traces").at(0).at("reserved_over_live");
  const double second = result.at("traces").at(1).at("reserved_over_live");
  EXPECT_NEAR(result.at("geometric_mean").at("reserved_over_live"), std::sqrt(first * second), 1e-9);
  EXPECT_THAT(output(line), AllOf(HasSubstr("tangled"), HasSubstr("9 MiB"), HasSubstr("geometric mean")));
}

TEST_F(Command, ReplayAndBenchLeaveOutAnIdleTrace) {
  write("idle.csv", "op,id,size\n");
  const Outcome replayed = run("forebay replay idle.csv gap.csv -d sim:0 --json");
  EXPECT_THAT(replayed.err, AllOf(HasSubstr("idle.csv"), HasSubstr("left out")));
  const json result = json::parse(replayed.out);
  EXPECT_EQ(result.at("idle_files"), json::array({"idle.csv"}));
  EXPECT_EQ(named(result.at("traces"), "gap").at("peak_live_bytes"), 9 * mib);
  const json bench = json::parse(run("forebay bench idle.csv gap.csv --alone --rows memory-fit --json").out);
  EXPECT_DOUBLE_EQ(named(bench.at("rows"), "memory-fit").at("figure"), 10.0 / 9);
}

TEST_F(Command, BenchTakesTheSourceThatIsNamed) {
  write("two.csv", "op,id,size,pool\nalloc,a,1048576,1\nalloc,b,2097152,2\n");
  const json rows = report("forebay bench two.csv --alone --rows memory-fit --source pool1").at("rows");
  EXPECT_DOUBLE_EQ(named(rows, "memory-fit").at("figure"), 2);
}

TEST_F(Command, JsonIsAsciiWhateverAFileIsCalled) {
  write("\u00e9\xff.csv", read("gap.csv"));
  const std::string text = output("forebay replay -d sim:0 --json \u00e9*.csv");
  EXPECT_THAT(text, HasSubstr(R"("file": "\u00E9\uFFFD.csv")"));
}

TEST_F(Command, SaysWhenATraceOutgrowsItsOwnMemory) {
  const std::string capped = "ulimit -v 100000; ";
  if (run(capped + "forebay --version").status != 0) GTEST_SKIP() << "a sanitizer needs more addresses";
  expect_failure(capped + "(echo op,id,size; yes fail,,8) | forebay convert -", 1,
                 "itself ran out of memory");
}

TEST_F(Command, ATraceOfEmptyBlocksHasNoRatio) {
  write("empty.csv", "op,id,size\nalloc,1,0\n");
  const json result = report("forebay replay empty.csv -d sim:0 --verify --fit --compare");
  EXPECT_EQ(result.at("peak_reserved_bytes"), 0);
  EXPECT_TRUE(result.at("reserved_over_live").is_null());
}

TEST_F(Command, StreamsAreTheTracesOwnUnlessSpread) {
  EXPECT_EQ(report("forebay replay tangled.csv -d sim:0").at("streams"), 4);
  EXPECT_EQ(report("forebay replay tangled.csv -d sim:0 --streams 16 --verify").at("streams"), 16);
}

TEST_F(Command, FitFindsALimitThatWorksWhileOneByteLessFails) {
  EXPECT_EQ(report("forebay replay gap.csv -d sim:0 --fit").at("smallest_limit_bytes"), 10 * mib);
  expect_fit_is_tight("forebay replay gap.csv -d sim:0", "strategy=heap");
  expect_fit_is_tight("forebay replay tangled.csv -d sim:0 --streams 1", "strategy=heap");
  expect_fit_is_tight("forebay replay tangled.csv -d sim:0 --streams 1", "strategy=exact");
}

TEST_F(Command, VerifyPassesOnEveryDevice) {
  const json devices = report("FOREBAY_OPTIONS=sim.devices=1 forebay info").at("devices");
  for (const json& device : devices) {
    const std::string line = "forebay replay tangled.csv --verify -d " + device.at("name").get<std::string>();
    EXPECT_EQ(report(line).at("verified"), true);
    EXPECT_EQ(report(line + " --native-streams").at("verified"), true);
  }
  EXPECT_THAT(output("FOREBAY_OPTIONS=sim.strict=on forebay replay tangled.csv --verify -d sim:0"),
              HasSubstr("Verified"));
}

TEST_F(Command, VerifyCatchesAFaultyPool) {
  write("victim.csv", "op,id,size\nalloc,a,20000\nalloc,b,1\nfree,b,1\nalloc,c,300\nfree,a,20000\n");
  const std::string line = " ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD='" FOREBAY_FAULTY_POOL
                           "' forebay replay victim.csv --verify -d sim:0";
  EXPECT_EQ(report("FAULT=none" + line).at("verified"), true);
  expect_failure("FAULT=scribble" + line, 1, "victim.csv: wrong byte at offset 19999 of allocation 1");
  expect_failure("FAULT=overlap" + line, 1, "allocation 3 overlaps allocation 1");
  expect_failure("FAULT=misalign" + line, 1, "allocation 3 is not aligned to 256 bytes");
}

class Peers : public Command, public testing::WithParamInterface<std::string> {};

TEST_P(Peers, CompareMeasuresTimeAndMemory) {
  const json peer = named(report("forebay replay gap.csv -d sim:0 --compare").at("peers"), GetParam());
  if (peer.value("reason", "").find("No such file") != std::string::npos) GTEST_SKIP() << peer.at("reason");
  ASSERT_EQ(peer.at("status"), "ok") << peer;
  EXPECT_GE(peer.at("peak_reserved_bytes"), 9 * mib);
  EXPECT_GT(peer.at("ns_per_allocation"), 0);
}

INSTANTIATE_TEST_SUITE_P(Installed, Peers, testing::Values("system", "tcmalloc", "jemalloc", "mimalloc"),
                         [](const auto& test) { return test.param; });

TEST_F(Command, AMissingPeerIsSaidToBeMissing) {
  const std::string line = "forebay replay gap.csv -d sim:0 --compare --peers .";
  const json peers = report(line).at("peers");
  EXPECT_EQ(named(peers, "system").at("status"), "ok");
  EXPECT_EQ(named(peers, "jemalloc").at("status"), "missing");
  EXPECT_THAT(output(line), HasSubstr("mimalloc missing: ./libmimalloc"));
}

TEST_F(Command, BenchWithoutTcmallocSaysSoAndShowsTheRest) {
  const std::string line = "forebay bench --peers . --seconds 0.001 --rows pair-4KiB,memory gap.csv";
  const json result = report(line);
  EXPECT_THAT(result.at("tcmalloc"), HasSubstr("missing"));
  EXPECT_EQ(result.at("rows").size(), 2);
  EXPECT_EQ(named(result.at("rows"), "pair-4KiB").at("status"), "unmeasured");
  EXPECT_GT(named(result.at("rows"), "pair-4KiB").at("forebay_ns"), 0);
  // 9 MiB cannot be held in less than five pages.
  EXPECT_EQ(named(result.at("rows"), "memory").at("status"), "missed");
  EXPECT_THAT(output(line), AllOf(HasSubstr("tcmalloc, which is missing"), HasSubstr("0 of 2 targets met")));
}

TEST_F(Command, BenchRatesTimeAgainstTcmalloc) {
  const json result =
      report("forebay bench --seconds 0.001 --rows 'traces*,threads-traces,handover-4KiB' tangled.csv");
  if (result.at("tcmalloc") != "present") GTEST_SKIP() << result.at("tcmalloc");
  EXPECT_EQ(result.at("rows").size(), 4);
  for (const json& row : result.at("rows")) {
    EXPECT_GT(row.at("rival_ns"), 0);
    EXPECT_EQ(row.at("status"), row.at("figure") <= row.at("target") ? "met" : "missed");
  }
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool sanitized = true;
#else
constexpr bool sanitized = false;
#endif

TEST_F(Command, BenchFindsTheRecordedTracesAndTheyKeepTheirMemoryAndCalls) {
  if (sanitized) GTEST_SKIP() << "a sanitizer would keep gigabytes of shadow for the Llama";
  const json rows = report("forebay bench --alone --rows 'memory,shape-*,handles,calls*'").at("rows");
  EXPECT_EQ(rows.size(), 9);
  for (const json& row : rows) {
    // A second pass builds the model again in a used pool, which may still move a few pages.
    const bool is_calls = row.at("name").get<std::string>().starts_with("calls");
    EXPECT_LE(row.at("figure"), is_calls ? json(0.05) : row.at("target")) << row;
  }
  EXPECT_EQ(named(rows, "memory").at("traces").size(), 5);
  const json llama = named(named(rows, "calls").at("traces"), "llama_train_varlen");
  EXPECT_GT(llama.at("cold_calls"), llama.at("handles_created"));
  EXPECT_EQ(llama.at("warm_step_calls").size(), 14);
}

TEST_F(Command, BenchTimesGapsBesideTcmalloc) {
  const json result = report("forebay bench gap.csv --seconds 0.001 --rows gaps-5k");
  const json row = result.at("rows").at(0);
  EXPECT_GT(row.at("figure"), 0);
  if (result.at("tcmalloc") != "present") GTEST_SKIP() << result.at("tcmalloc");
  EXPECT_THAT(row.at("note"), HasSubstr("tcmalloc grows"));
}

TEST_F(Command, TheOverviewMarksPyTorchsStoredFigures) {
  if (sanitized) GTEST_SKIP() << "a sanitizer would keep gigabytes of shadow for the Llama";
  const std::string text = output("python3 -B '" FOREBAY_TRACES "/../python/overview.py' forebay");
  EXPECT_THAT(text, AllOf(HasSubstr("PyTorch*"), HasSubstr("* Not measured in this run")));
  EXPECT_THAT(text, testing::ContainsRegex("llama_train_varlen( +1\\.[0-9]{3} / 1\\.[0-9]{3}){3}\n"));
  EXPECT_THAT(text, testing::ContainsRegex("llama_train_varlen( +[0-9,]+ / [0-9,]+){3}\n"));
}

TEST_F(Command, ABenchRowThatFailsDoesNotStopTheRest) {
  const Outcome outcome =
      run("forebay bench gap.csv --alone --json --options limit=16MiB --rows churn,memory-fit");
  EXPECT_EQ(outcome.status, 1);
  const json rows = json::parse(outcome.out).at("rows");
  EXPECT_EQ(named(rows, "churn").at("status"), "failed");
  EXPECT_DOUBLE_EQ(named(rows, "memory-fit").at("figure"), 10.0 / 9);
}

TEST_F(Command, LongWorkShowsProgressOnlyOnATerminal) {
  const std::string line = "forebay bench gap.csv --alone --rows pair-4KiB --seconds 0.6";
  EXPECT_THAT(output(line), testing::Not(HasSubstr("%")));
  if (run("script -qec true /dev/null").status != 0) GTEST_SKIP() << "it needs script(1), and /dev/pts";
  EXPECT_THAT(output("script -qec '" + line + "' /dev/null"), HasSubstr("%  pair-4KiB"));
}

TEST_F(Command, BenchListsItsRows) {
  EXPECT_EQ(named(report("forebay bench --list").at("rows"), "lookup").at("target"), 0.25);
  EXPECT_THAT(output("forebay bench --list --rows 'pair*'"),
              AllOf(HasSubstr("pair-4MiB-native"), testing::Not(HasSubstr("churn"))));
}

}  // namespace
}  // namespace forebay::cli
