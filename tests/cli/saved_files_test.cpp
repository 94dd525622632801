// Files as they arrive: packed, saved again, cut short or far too large. And their conversion.
#include <nlohmann/json.hpp>

#include "cli/reading.hpp"
#include "trace/limits.hpp"

namespace forebay::cli {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;

class EveryFormat : public Reader, public testing::WithParamInterface<std::string> {
 public:
  [[nodiscard]] std::string through(const std::string& filter) const {
    return made_by("zcat -f '" + sample(GetParam()) + "' | " + filter);
  }

  [[nodiscard]] nlohmann::json replayed(const std::string& line) const {
    return nlohmann::json::parse(made_by(line + " | forebay replay - -d sim:0 --verify --json"));
  }

  const Trace clean = load(sample(GetParam()));
};

TEST_P(EveryFormat, IsKnownByContentHoweverItIsPacked) {
  EXPECT_EQ(converted(parse(through("cat"))), converted(clean));
  EXPECT_EQ(converted(parse(through("gzip"))), converted(clean));
  EXPECT_EQ(converted(parse(through("head -c 20 | gzip") + through("tail -c +21 | gzip"))), converted(clean));
}

TEST_P(EveryFormat, ConvertsToATraceThatReadsTheSame) {
  const Trace again = parse(made_by("forebay convert '" + sample(GetParam()) + "'"));
  EXPECT_EQ(spell(again), spell(clean));
  EXPECT_EQ(spell_labels(again), spell_labels(clean));
  EXPECT_EQ(converted(again), converted(clean));
  EXPECT_THAT(again.warnings, testing::IsEmpty());
}

TEST_P(EveryFormat, ReplaysFromStandardInput) {
  const nlohmann::json result = replayed("cat '" + sample(GetParam()) + "'");
  EXPECT_EQ(result.at("allocations"), clean.recorded_allocations());
  EXPECT_EQ(result.at("held_bytes"), clean.held_bytes);
  EXPECT_EQ(result.at("failed_requests"), clean.failures.size());
  EXPECT_GE(result.at("peak_reserved_bytes"), clean.peak_live_bytes);
}

TEST_P(EveryFormat, CutAnywhereGivesWhatItHoldsWithAWarning) {
  for (const std::string& whole : {through("cat"), through("gzip")}) {
    std::size_t most = 0;
    for (std::size_t length = whole.size() / 4; length + 2 < whole.size(); length += 1 + whole.size() / 300) {
      // Nothing shows a cut between two rows.
      if (whole[length - 1] == '\n' || whole.substr(length - 1, 2) == "}\n") continue;
      SCOPED_TRACE(length);
      try {
        const Trace part = parse(whole.substr(0, length), "all");
        ASSERT_THAT(part.warnings, Contains(HasSubstr("cut short")));
        // A row cut after the first of a doubled quote looks whole, and one byte later does not.
        ASSERT_GE(part.recorded_allocations() + 1, most);
        most = std::max(most, part.recorded_allocations());
      } catch (const BadInput& error) {
        ASSERT_EQ(most, 0) << error.what();
        ASSERT_THAT(error.what(), testing::AnyOf(HasSubstr("cut short"), HasSubstr("expected a header"),
                                                 HasSubstr("without a single allocation")));
      }
    }
    EXPECT_EQ(most, load(sample(GetParam()), "all").recorded_allocations());
  }
}

std::string name_of_sample(const testing::TestParamInfo<std::string>& test) {
  return test.param.substr(0, test.param.find('.'));
}

INSTANTIATE_TEST_SUITE_P(Sample, EveryFormat,
                         testing::Values("own.csv", "rmm.csv", "lifetimes.csv", "umpire.stats",
                                         "snapshot.pickle", "profile.json.gz", "profile_gpus.json"),
                         name_of_sample);

class EveryTable : public EveryFormat {};

TEST_P(EveryTable, SavedAgainGivesTheCleanResult) {
  write("save.py", R"(import csv, sys
rows = [["note", *reversed(row)] for row in csv.reader(sys.stdin)]
rows[0] = [name.upper() for name in rows[0]]
sys.stdout.reconfigure(encoding=sys.argv[2])
print("[Run 3] of Tuesday\n")
csv.writer(sys.stdout, delimiter=sys.argv[1], quoting=csv.QUOTE_ALL).writerows([*rows[:2], [], [""] * 3, *rows[2:]])
)");
  for (const std::string how :
       {"';' utf-8-sig", "'\t' utf-16", "',' utf-16-be", "',' utf-32", "'|' ascii", "' ' ascii"}) {
    const Trace trace = parse(through("python3 save.py " + how));
    EXPECT_EQ(converted(trace), converted(clean)) << how;
    EXPECT_THAT(trace.warnings, testing::IsEmpty());
  }
}

TEST_P(EveryTable, MayHaveBeenConvertedWithItsByteOrderMark) {
  const Trace trace = parse(through(R"((printf '\357\273\277'; cat) | iconv -f utf-8 -t utf-16)"));
  EXPECT_EQ(converted(trace), converted(clean));
}

INSTANTIATE_TEST_SUITE_P(Sample, EveryTable, testing::Values("own.csv", "rmm.csv", "lifetimes.csv"),
                         name_of_sample);

TEST_F(Reader, WholeNumbersAreReadAsToolsWriteThem) {
  for (const std::string size :
       {"1048576", "1048576.0", "1048576,00", "1,048,576", "1.048.576", "1 048 576", "1'048'576",
        "1\u202F048\u202F576,0", "1.048576E+06", "1.048576000000000000e+06"}) {
    EXPECT_EQ(parse("op;id;size\nalloc;1;" + size + "\n").peak_live_bytes, 1'048'576) << size;
  }
  for (const std::string size : {"1,048.576", "1,04,576", "1048,576", "0,576", ",576", "1,0485", "1-048"}) {
    EXPECT_THAT(refusal("op;id;size\nalloc;1;" + size + "\n"), HasSubstr("is not a number")) << size;
  }
}

TEST_F(Reader, AKilledProcesssTraceEndsAtItsFirstZeroByte) {
  const std::string rows = "op,id,size\nalloc,1,8\n";
  const std::string zeros(2 * limits::line_bytes, '\0');
  for (const std::string& tail : {zeros, "alloc,2,10" + zeros, '\0' + std::string{"lloc,2,1024\n"} + zeros}) {
    const Trace trace = parse(rows + tail);
    EXPECT_EQ(spell(trace), "+8@0 ");
    EXPECT_THAT(trace.warnings, Contains(HasSubstr("cut short")));
  }
  EXPECT_THAT(refusal(rows + "alloc,2" + '\0' + ",8\n"), HasSubstr("t.csv:3: the row has a zero byte"));
}

TEST_F(Reader, ACutSnapshotHoldsOnlyWhatIsKnownToBeOlderThanItsHistory) {
  const std::string whole = pickled("s['device_traces'] = [s['device_traces'][0]]; del s['segments'][1]");
  EXPECT_EQ(spell(parse(whole.substr(0, whole.find("free_requested")))), "=1000 +2000@0 +5000@1 ");
}

TEST_F(Reader, EachLimitIsNamedInItsRefusal) {
  const std::string too_long(limits::value_bytes + (1 << 20), ' ');
  EXPECT_THAT(refusal(std::string(100'000, '[')), HasSubstr("nested more than 200 deep"));
  EXPECT_THAT(refusal("{\"a\":\"" + too_long + "\"}"), HasSubstr("longer than 16 MiB"));
  EXPECT_THAT(refusal("\x80\x04" + std::string(1000, '(')), HasSubstr("nested more than 200 deep"));
  EXPECT_THAT(refusal("\x80\x04X\xFF\xFF\xFF\x7F"), HasSubstr("longer than 16 MiB"));
  EXPECT_THAT(refusal("\x80\x04" + std::string(2 << 20, 'N')), HasSubstr("over a million values"));
  EXPECT_THAT(refusal("op,id,size\n" + std::string(3 << 20, '\n')), HasSubstr("rows in a row are empty"));
  EXPECT_THAT(refusal("PK\x03\x04"), HasSubstr("zip archive"));
}

TEST_F(Reader, GzipThatUnpacksBeyondReasonIsRefused) {
  // Padding after a pickle is passed over, so nothing but its size stops this.
  std::string packed = made_by("printf '\\200\\004].' | gzip");
  const std::string zeros = made_by("head -c 4194304 /dev/zero | gzip");
  for (int i = 0; i < 100; ++i) packed += zeros;
  EXPECT_THAT(refusal(packed), HasSubstr("unpacks to more than 256 MiB and 300 times its size"));
}

TEST_F(Reader, AnyLabelComesBackUnchangedAndNoneIsAFormula) {
  for (const std::string label :
       {"</script>", "=1+1", "+1", "-x", "@A1", "'quoted'", "''", " lead", "trail ", "\tx", "a,b;c|d",
        "say \"hi\"", "\"", "one\ntwo", "one\r\ntwo\r", "\n", "größe 大", "\xFF", "1.0"}) {
    Trace trace = parse("op,id,size,label\nalloc,1,8,x\n");
    trace.labels[1] = label;
    const std::string text = converted(trace);
    EXPECT_EQ(spell_labels(parse(text)), label + "|");
    EXPECT_THAT(text, testing::Not(testing::ContainsRegex(",\"?[-=+@]")));
  }
}

TEST_F(Reader, ConvertWritesAFileAndNeverItsOwnInput) {
  const std::string original = made_by("tee in.csv <'" + sample("rmm.csv") + "'");
  EXPECT_EQ(made_by("forebay convert in.csv -o out.csv.gz && gunzip <out.csv.gz"),
            converted(load(sample("rmm.csv"))));
  for (const char* line :
       {"forebay convert in.csv -o ./in.csv --force", "forebay convert - -o in.csv --force <in.csv",
        "ln in.csv hard && forebay convert in.csv -o hard --force",
        "forebay convert absent -o in.csv --force", "forebay convert in.csv -o absent/out.csv"}) {
    EXPECT_EQ(run(line).status, 2) << line;
    EXPECT_EQ(read("in.csv"), original);
  }
  EXPECT_EQ(run("forebay convert in.csv -o /dev/full").status, 1);
}

TEST_F(Reader, ConvertReplacesNothingUnlessForced) {
  const std::string foreign = made_by("tee rank1.csv <'" + sample("rmm.csv") + "'");
  const std::string own = made_by("forebay convert rank1.csv");
  for (const std::string& held : {foreign, own + "step,,,,,,,\n", std::string{"x,y\n1,2\n"}}) {
    write("rank0.csv", held);
    const Outcome outcome = run("forebay convert -o rank*.csv");
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, AllOf(HasSubstr("cannot write rank0.csv"), HasSubstr("--force")));
    EXPECT_EQ(read("rank0.csv"), held);
    EXPECT_EQ(made_by("forebay convert --force -o rank*.csv && cat rank0.csv"), own);
  }
  EXPECT_EQ(made_by("umask 027; forebay convert rank1.csv -o new.csv.gz && stat -c %a new.csv.gz"), "640\n");
  EXPECT_EQ(made_by("touch empty && forebay convert rank1.csv -o empty && cat empty"), own);
  EXPECT_EQ(made_by("ln -s later link && forebay convert rank1.csv -o link && cat later"), own);
  EXPECT_EQ(made_by("echo first >log && forebay convert rank1.csv -o /dev/stdout >>log && cat log"),
            "first\n" + own);
}

TEST_F(Reader, ConvertReplacesAFileOnlyWithAWholeOne) {
  const std::string convert = "forebay convert '" + recorded("resnet50_train_fixed") + "' --force -o ";
  write("old.csv", "precious");
  ASSERT_EQ(run("chmod 600 old.csv && ln -s old.csv link").status, 0);
  for (const char* output : {"old.csv", "link", "new.csv", "-"}) {
    const Outcome outcome = run("ulimit -f 8; " + convert + output);
    EXPECT_EQ(outcome.status, 1) << output;
    EXPECT_THAT(outcome.err, HasSubstr("File too large"));
    EXPECT_EQ(read("old.csv"), "precious");
  }
  EXPECT_EQ(made_by("ls -A"), "err\nlink\nold.csv\nout\n");
  EXPECT_EQ(made_by(convert + "link && test -L link && stat -c %a old.csv"), "600\n");
  EXPECT_TRUE(read("old.csv") == made_by(convert + "/dev/stdout"));
}

TEST_F(Reader, ReplaySaysWhatItChoseAndTakesAnother) {
  const std::string line = "forebay replay -d sim:0 --json '" + sample("profile_gpus.json") + "'";
  EXPECT_THAT(run(line).err, AllOf(HasSubstr("cuda:1"), HasSubstr("--source")));
  EXPECT_EQ(nlohmann::json::parse(made_by(line + " --source cuda:0")).at("peak_live_bytes"), 99'999);
  EXPECT_EQ(run(line + " --source cuda:7").status, 2);
}

TEST_F(Reader, ReplayAsksAgainForAFailedRequest) {
  write("failed.csv", "op,id,size\nheld,a,4194304\nfail,,8388608\n");
  write("first.csv", "op,id,size\nfail,,8388608\n");
  const auto replay = [&](const std::string& arguments) {
    return nlohmann::json::parse(made_by("forebay replay -d sim:0 --json " + arguments));
  };
  const nlohmann::json fitted = replay("failed.csv --fit");
  EXPECT_EQ(fitted.at("smallest_limit_bytes"), 4 << 20);
  EXPECT_EQ(fitted.at("smallest_limit_with_failed_bytes"), 12 << 20);
  EXPECT_EQ(replay("failed.csv --options limit=10MiB").at("failed_requests_served"), false);
  EXPECT_EQ(
      replay("first.csv failed.csv --fit --verify --compare").at("traces")[0].at("failed_requests_served"),
      true);
  EXPECT_THAT(made_by("forebay replay -d sim:0 failed.csv"), HasSubstr("a request failed in the recording"));
}

}  // namespace
}  // namespace forebay::cli
