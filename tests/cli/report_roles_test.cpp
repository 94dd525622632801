#include <algorithm>
#include <sstream>
#include <vector>

#include "cli/report_fixture.hpp"
#include "cli/training_text.hpp"

namespace forebay::cli {
namespace {

using testing::HasSubstr;
using testing::Not;

class Roles : public Report {
 public:
  [[nodiscard]] Json figures_of(const std::string& text) const {
    write("t.csv", text);
    return Json::parse(output("forebay report t.csv --json --no-fit"));
  }

  static std::uint64_t saving(const Json& figures, const std::string& kind) {
    for (const Json& each : figures["roles"]["savings"]) {
      if (each["kind"] == kind) return each["bytes"];
    }
    return 0;
  }

  static std::string with(std::string text, const std::string& old, const std::string& replacement) {
    return text.replace(text.find(old), old.size(), replacement);
  }
};

TEST_F(Roles, OpenTheReportAndALaterTagHoldsForABlocksWholeLife) {
  const Json figures = figures_of(TrainingText{}.text());
  EXPECT_EQ(figures["findings"][0]["kind"], "roles");
  EXPECT_THAT(words(figures, "roles"),
              HasSubstr("224 MiB, is 57% activations, 29% optimizer state and 14% parameters"));
  const Json& most = figures["roles"]["own_peak_bytes"];
  EXPECT_EQ(most["gradient"], 32 * mib);
  EXPECT_EQ(most["temporary"], mib);
  EXPECT_EQ(most["none"], 0);
  EXPECT_EQ(figures["roles"]["inferred"], false);
  ASSERT_EQ(figures["roles"]["modules"].size(), 1U);
  EXPECT_EQ(figures["roles"]["modules"][0]["name"], "Net.layers.*.dense");
}

TEST_F(Roles, ASavingAllowsForThePeakMovingElsewhere) {
  const Json figures = figures_of(TrainingText{}.text());
  EXPECT_EQ(saving(figures, "batch"), 64 * mib);
  EXPECT_EQ(saving(figures, "8_bit_optimizer"), 48 * mib);
  // With half the activations gone, the end of the backward pass is as high: 32 + 64 + 32 MiB.
  EXPECT_EQ(saving(figures_of(TrainingText{.activation_mib = 10}.text()), "batch"), 8 * mib);
  EXPECT_THAT(words(figures, "advice"), HasSubstr("checkpoint each layer"));
  const std::string checkpointed =
      with(TrainingText{}.text(), "/proj/train.py:10", "/lib/torch/utils/checkpoint.py:9");
  EXPECT_THAT(words(figures_of(checkpointed), "advice"), Not(HasSubstr("checkpoint")));
}

TEST_F(Roles, WhatTheFirstPassNeverFreesIsAWorkspaceButALeakIsNot) {
  std::string text =
      with(TrainingText{}.text(), "alloc,t1,", "alloc,kept,64,,,,0,,2,1,activation\nalloc,t1,");
  std::size_t count = 0;
  for (std::size_t at = text.find("\nstep"); at != std::string::npos; at = text.find("\nstep", at + 60))
    text.insert(at, "\nalloc,loss" + std::to_string(++count) + ",4,,,,0,,2,1,activation");
  EXPECT_EQ(figures_of(text)["roles"]["own_peak_bytes"]["workspace"], 64);
}

TEST_F(Roles, WeightsThatAreMappedFromAFileAreNamed) {
  const Json figures =
      figures_of(TrainingText{}.text() + "outside,cuda:0,8388608,,,,,/m.bin,,,parameter\n" +
                 "outside,cuda:0,16777216,,,,,/m.bin,,,parameter\noutside,host,9999999,,,,,,,,gradient\n");
  EXPECT_THAT(words(figures, "roles"),
              HasSubstr("Not in the peak: 16 MiB of parameters, mapped from /m.bin."));
  EXPECT_EQ(figures["roles"]["outside"].size(), 1U);
}

TEST_F(Roles, SurviveAConversionAndASpreadsheetsSort) {
  const std::string text = TrainingText{}.text();
  const Json expected = figures_of(text)["roles"];
  EXPECT_EQ(figures_of(output("forebay convert t.csv"))["roles"], expected);
  std::istringstream lines{text};
  std::vector<std::string> rows;
  for (std::string line; std::getline(lines, line);) rows.push_back(line + "\n");
  std::sort(rows.begin() + 1, rows.end());
  std::string sorted;
  for (const std::string& row : rows) sorted += row;
  EXPECT_EQ(figures_of(sorted)["roles"], expected);
}

TEST_F(Roles, AFrameThatCallsItselfIsRefusedAndAMissingOneIsWarnedOf) {
  write("t.csv", TrainingText{}.text() + "frame,3,,,,,,f,3,,\n");
  EXPECT_THAT(run("forebay report t.csv").err, HasSubstr("higher number than that of the frame's caller"));
  write("t.csv", TrainingText{}.text() + "frame,2,,,,,,other,1,,\n");
  EXPECT_THAT(run("forebay report t.csv").err, HasSubstr("the number of another frame"));
  const Json figures = figures_of(TrainingText{}.text() + "alloc,x,1,,,,0,,77,,\n");
  EXPECT_THAT(figures["warnings"].dump(), HasSubstr("lacks some of its frame or module rows"));
}

TEST_F(Roles, ABlockWithNoLabelGoesByItsInnermostFrameOfTheProgram) {
  const Json figures = figures_of(
      "op,id,size,label,stack,module,role\nversion,2,,,,,\nframe,1,,\"/w/mesh.cpp:7 in Mesh::refine(int, "
      "int)\",,,\n"
      "frame,2,,/usr/include/c++/12/vector:9 in std::vector<int>::resize(),1,,\nalloc,a,100,,2,,\n");
  EXPECT_EQ(figures["peak"]["holders"][0]["label"], "mesh.cpp:7 in Mesh::refine");
  EXPECT_TRUE(figures["roles"].is_null());
}

TEST_F(Roles, WorkersAreNoRanksButProcessesThatTrainAre) {
  TraceText worker{"", "pinned"};
  worker.hold(500 * mib);
  worker.allocate(3 * mib);
  write("run.csv", TrainingText{}.text());
  write("run.pid7.csv", worker.text());
  write("run.pid8-2.csv", worker.text());
  const Json one = Json::parse(output("forebay report run*.csv --json --no-fit"));
  EXPECT_EQ(one["name"], "run");
  EXPECT_THAT(words(one, "workers"), HasSubstr("2 workers took up to 3 MiB each"));
  EXPECT_EQ(Json::parse(output("forebay report run.pid*.csv --json --no-fit"))["traces"].size(), 2U);
  write("run.pid9.csv", TrainingText{}.text());
  EXPECT_EQ(Json::parse(output("forebay report run*.csv --json --no-fit"))["traces"].size(), 2U);
}

}  // namespace
}  // namespace forebay::cli
