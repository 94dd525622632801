#include "cli/reading.hpp"

namespace forebay::cli {
namespace {

class KokkosEvents : public Reader {
 public:
  static constexpr const char* on_gpu = "+8000000@0 +500000@0 -8000000@0 +300@0 -500000@0 ";
  static constexpr const char* header = "# Memory Events\n# Time Ptr Size MemSpace Op Name\n";

  /// The sample, after a shell's filter.
  [[nodiscard]] std::string filtered(const std::string& filter) const {
    return made_by("cat '" + sample("kokkos.mem_events") + "' | " + filter);
  }

  static std::string spell_regions(const Trace& trace) {
    std::string text;
    for (const Trace::Allocation& block : trace.allocations) text += trace.modules[block.module] + "|";
    return text;
  }
};

TEST_F(KokkosEvents, TheGpusBlocksAreTakenWithTheirLabelsRegionsAndTimes) {
  const Trace trace = load(sample("kokkos.mem_events"));
  EXPECT_EQ(spell(trace), on_gpu);
  EXPECT_EQ(spell_labels(trace), "halo cells||residual|");
  EXPECT_EQ(spell_regions(trace), "solve|solve.assemble matrix|solve|");
  EXPECT_EQ(trace.events.back().time, 70'000U);
  EXPECT_EQ(trace.name, "kokkos");
  EXPECT_THAT(trace.warnings, testing::IsEmpty());
}

TEST_F(KokkosEvents, EachSpaceHasTheSameNameBeforeAndAfterConversion) {
  const std::string again = converted(load(sample("kokkos.mem_events"), "all"));
  for (const auto& [source, peak] : {std::pair{"", 8'500'000U},
                                     {"kokkos:Cuda", 8'500'000U},
                                     {"host", 4000U},
                                     {"CudaHostPinned", 2000U},
                                     {"all", 8'506'000U}}) {
    EXPECT_EQ(load(sample("kokkos.mem_events"), source).peak_live_bytes, peak) << source;
    EXPECT_EQ(parse(again, source).peak_live_bytes, peak) << source;
  }
}

TEST_F(KokkosEvents, ItIsReadAsPeopleSaveAndFilterIt) {
  for (const char* filter : {"sed 's/$/\\r/'", "tr -s ' ' '\\t'", "tr . ,", "grep ' Cuda '", "sed G", "gzip",
                             "(echo 'run 3'; echo '```'; cat; echo '```')", "sort -r"}) {
    const Trace trace = parse(filtered(filter));
    EXPECT_EQ(spell(trace), on_gpu) << filter;
    EXPECT_EQ(trace.peak_live_bytes, 8'500'000U) << filter;
  }
}

TEST_F(KokkosEvents, MovedRowsLoseTheirRegionsWithAWarning) {
  const Trace trace = parse(filtered("sort -r"));
  EXPECT_EQ(spell_regions(trace), "|||");
  EXPECT_THAT(trace.warnings, testing::Contains(testing::HasSubstr("regions are left out")));
}

TEST_F(KokkosEvents, AFileThatIsCutGivesItsWholeRowsWithAWarning) {
  const Trace trace = parse(filtered("head -n 10") + "0.000080   0x7f2a40000000            3");
  EXPECT_EQ(spell(trace), "+8000000@0 +500000@0 -8000000@0 ");
  EXPECT_THAT(trace.warnings, testing::SizeIs(1));
}

TEST_F(KokkosEvents, AUsersSpaceAndLabelMayHoldAnyWords) {
  const Trace trace =
      parse(header + std::string{"0.1 } PopRegion\n0.2 0x80 64 my space Allocate DeAllocate {\n"});
  EXPECT_THAT(trace.chosen_sources(), testing::ElementsAre("my space"));
  EXPECT_EQ(spell_labels(trace), "DeAllocate {|");
}

TEST_F(KokkosEvents, ABadRowIsRefusedWithItsLineAndCause) {
  for (const auto& [row, cause] : {std::pair{"soon 0x80 64 Host Allocate a", "time 'soon'"},
                                   {"0.1 here 64 Host Allocate a", "'here' is not an address"},
                                   {"0.1 0x80 -64 Host Allocate a", "size '-64'"},
                                   {"0.1 0x80 64 Host Resize a", "Allocate or DeAllocate"}}) {
    EXPECT_THAT(refusal(header + std::string{row} + "\n"),
                testing::AllOf(testing::HasSubstr("t.csv:3: "), testing::HasSubstr(cause)));
  }
  EXPECT_THAT(refusal(filtered("cat") + filtered("cat")), testing::HasSubstr("t.csv:17: another process"));
}

}  // namespace
}  // namespace forebay::cli
