#include "cli/reading.hpp"
#include "trace/limits.hpp"

namespace forebay::cli {
namespace {

using testing::HasSubstr;

const std::string header = "op,id,size,stream\n";

TEST_F(Reader, RecordedTracesHaveTheirKnownFigures) {
  struct Known {
    const char* name;
    std::size_t allocations;
    std::size_t peak;
  };
  for (const auto& [name, allocations, peak] :
       {Known{"gpt2_train_varlen", 38'869, 3'003'802'104},
        Known{"resnet50_train_fixed", 16'919, 1'625'141'520}, Known{"gpt2_generate_kv", 107'543, 950'060'100},
        Known{"sklearn_pandas_pipeline", 115'397, 578'528'439}}) {
    const Trace trace = read_trace(recorded(name));
    EXPECT_EQ(trace.name, name);
    EXPECT_EQ(trace.allocations.size(), allocations);
    EXPECT_EQ(trace.peak_live_bytes, peak);
    EXPECT_EQ(trace.streams, 1);
  }
}

TEST_F(Reader, FilesSavedInOtherWaysGiveTheSameEvents) {
  for (const char* text : {
           "op,id,size,stream\nalloc,1,10,0\nalloc,2,20,7\nstep,0,0,0\nfree,1,10,7\n",
           "op,id,size,stream\r\nalloc,1,10,0\r\nalloc,2,20,7\r\nstep,0,0,0\r\nfree,1,10,7",
           "op,id,size,stream\ralloc,1,10,0\ralloc,2,20,7\rstep\rfree,1,,7\r",
           "\xEF\xBB\xBFOp;ID;Size;Stream\nALLOC;1;10;0\nAlloc;2;20;7\nStep;;;\nFree;1;10;7\n",
           "op,id,size,stream\nalloc,1.0,10.0,0.0\nalloc,2.0,20.0,7.0\nstep,,,\nfree,1.0,10.0,7.0\n",
           "size\tstream\top\tid\n10\t\talloc\t0xa0\n20\ts\talloc\t0xb0\n\t\tstep\t\n10\ts\tfree\t0xa0\n",
           "My \"run\n\nop, id, size, stream\n\nalloc, 1, 10, 0\n,,,\nalloc,2,20,7,\nstep\nfree,1,10,7\n\n",
           "\"op\",id,note,size,stream\n\"alloc\",1,\"a,\nb\",\"10\",0\nalloc,2,,20,7\nstep\nfree,1,,10,7\n",
       }) {
    const Trace trace = parse(text);
    EXPECT_EQ(spell(trace), "+10@0 +20@1 step -10@1 ") << text;
    EXPECT_EQ(trace.peak_live_bytes, 30);
    EXPECT_EQ(trace.streams, 2);
  }
}

TEST_F(Reader, AnIdMayBeUsedAgainOnceFreed) {
  const Trace trace = parse("op,id,size\nalloc,a,5\nfree,a,5\nalloc,a,0\nalloc,b,3\nfree,a,0\n");
  EXPECT_EQ(spell(trace), "+5@0 -5@0 +0@0 +3@0 -0@0 ");
  EXPECT_EQ(trace.peak_live_bytes, 5);
}

TEST_F(Reader, AFreeWithNoAllocationWasLiveBeforeTheRecording) {
  const Trace trace = parse(header + "alloc,7,10,0\nfree,2,100,0\nalloc,2,5,0\nfree,2,5,0\nfree,0xa0,30,0\n");
  EXPECT_EQ(spell(trace), "=100 =30 +10@0 -100@0 +5@0 -5@0 -30@0 ");
  EXPECT_EQ(trace.peak_live_bytes, 140);
  EXPECT_THAT(trace.notices, testing::Contains(HasSubstr("2 frees with no allocation")));
  EXPECT_THAT(trace.warnings, testing::IsEmpty());
  EXPECT_THAT(parse(header + "alloc,7,10,0\nfree,2,,0\n").warnings,
              testing::ElementsAre(HasSubstr("1 free with no allocation and no size")));
  EXPECT_EQ(parse("op,id,size,pool\nalloc,a,1,1\nfree,a,1,1\nfree,a,8,2\n").peak_live_bytes, 9);
}

TEST_F(Reader, ASecondFreeIsRefusedWithItsLine) {
  for (const char* rows : {
           "alloc,1,8\nfree,1,8\nfree,1,8\nalloc,1,8\n",
           "alloc,a,8\nfree,a,8\nfree,a,\n",
           "held,0xa0,8\nfree,0xa0,8\nfree,0xa0,8\n",
           "alloc,1,8\nfree,2,8\nfree,2,8\n",
       }) {
    EXPECT_THAT(refusal(std::string{"op,id,size\n"} + rows),
                testing::ContainsRegex("t.csv:4: id .* is freed twice"));
  }
}

TEST_F(Reader, ACommentMayHaveSeparatorsAndNameTheColumns) {
  EXPECT_EQ(spell(parse("# has op id size\nop,id,size\n# one, two, three\nalloc,1,5\n")), "+5@0 ");
  EXPECT_EQ(spell(parse("op id size\n# a longer comment than a row\nalloc 1 5\n")), "+5@0 ");
  EXPECT_EQ(spell(parse("id,op,size\n# one, two\n# 1,alloc,5\n")), "+5@0 ");
}

TEST_F(Reader, JoinedFilesMayEachHaveAByteOrderMark) {
  const std::string start = "\xEF\xBB\xBFop,id,size\r\n";
  EXPECT_EQ(spell(parse(start + "alloc,1,5\r\n" + start + "alloc,2,6\r\n")), "+5@0 +6@0 ");
}

TEST_F(Reader, SpreadingFreesEachBlockOnItsOwnStream) {
  const Trace trace =
      spread_over_streams(parse("op,id,size\nalloc,a,1\nalloc,b,2\nalloc,c,3\nfree,b,2\n"), 2);
  EXPECT_EQ(spell(trace), "+1@0 +2@1 +3@0 -2@1 ");
  EXPECT_EQ(trace.streams, 2);
}

TEST_F(Reader, ABadRowIsRefusedWithItsLineAndCause) {
  for (const auto& [row, cause] : {
           std::pair{"alloc,1,8,0", "id '1' is allocated again"},
           {"free,1,9,0", "id '1' is freed with size 9 but was allocated with size 8"},
           {"realloc,1,8,0", "op 'realloc' is not alloc, free, use"},
           {"\x1b[2J,1,8,0", "op '\\x1b[2J'"},
           {"alloc,,8,0", "the allocation has no id"},
           {"alloc,2,,0", "size '' is not a number"},
           {"alloc,2,-8,0", "size '-8' is not a number"},
           {"alloc,2,1.5E+08,0", "size '1.5E+08' is not a number"},
           {"alloc,2,4.000,0", "size '4.000' is not a number"},
           {"alloc,2,1,024,0", "the row has 5 fields but the header 4"},
           {"alloc,2,18446744073709551616,0", "size '18446744073709551616' is more than 64 bits"},
           {"alloc,2,18446744073709551615,0", "the live sizes add up to more than 64 bits"},
           {"alloc,2\n", "the row ends before its 'size' field"},
           {"alloc,\"2,8,0\nfree,1,8,0", "a quote is never closed"},
           {"# a, \"b\nalloc,2,8,0\n# c\"\n", "a quote in this comment is not closed"},
       }) {
    EXPECT_THAT(refusal(header + "alloc,1,8,0\r\n" + row), HasSubstr(std::string{"t.csv:3: "} + cause));
  }
}

TEST_F(Reader, RowsAndLinesDoNotDependOnWhereAChunkEnds) {
  constexpr std::size_t chunk = 64 * 1024;
  for (const std::string end : {"\n", "\r", "\r\n"}) {
    std::string rows;
    for (const char* line : {"", "op;id;size;label", "alloc;1;8;\"a", "", "\"\"b\"", "", "alloc;2;9; c"})
      rows.append(line).append(end);
    const std::string labels = std::string{"a"}.append(end).append(end).append("\"b|c|");
    for (std::size_t split = 0; split <= rows.size(); ++split) {
      // The first read gives the four bytes that tell the encoding.
      const std::string text = std::string(chunk + 4 - split, '"') + rows;
      ASSERT_EQ(spell_labels(parse(text)), labels) << split;
      ASSERT_THAT(refusal(text + "free;1;7\n"), HasSubstr("t.csv:8: id '1' is freed")) << split;
    }
  }
}

TEST_F(Reader, AnEndlessRowIsRefusedAtItsLine) {
  const std::string endless(3 * limits::line_bytes, ' ');
  EXPECT_THAT(refusal(header + endless), HasSubstr("t.csv:2: the line is longer"));
  EXPECT_THAT(refusal(header + "alloc,\"\n" + endless), HasSubstr("t.csv:3: the line is longer"));
  EXPECT_THAT(refusal(header + "alloc,\"" + std::string(3 * limits::line_bytes, '\n')),
              HasSubstr("t.csv:2: a quote is never closed"));
}

TEST_F(Reader, AFileThatIsNoTraceIsRefused) {
  EXPECT_THAT(refusal(""), HasSubstr("t.csv:1: the file is empty"));
  EXPECT_THAT(refusal(header), HasSubstr("t.csv:1: the trace ends without a single allocation"));
  EXPECT_THAT(refusal("\nalloc,1,8,0\n"),
              HasSubstr("t.csv:2: expected a header with the columns op,id,size"));
  EXPECT_THAT(refusal("op    id size\nalloc 1  5\n"),
              HasSubstr("t.csv:1: the columns are lined up with spaces"));
  EXPECT_THAT(refusal("op,id,size,size\n"), HasSubstr("t.csv:1: two columns are named 'size'"));
  EXPECT_THAT(refusal({"op\0\0", 4}), HasSubstr("t.csv: the file is binary"));
  EXPECT_THAT(refusal({"\xFF\xFEo\0\0\xDCp\0", 8}), HasSubstr("starts as UTF-16 or UTF-32 and goes on"));
  EXPECT_THAT(refusal({"\xFF\xFEo\0p", 5}), HasSubstr("t.csv: the file is cut short"));
  EXPECT_THAT(refusal("\xEF\xBB\xBF"), HasSubstr("the file is empty"));
  EXPECT_THAT(refusal(header + std::string(limits::line_bytes + 1, 'x')),
              HasSubstr("t.csv:2: the line is longer"));
  EXPECT_THAT(refusal_of(path("absent")), HasSubstr("absent: cannot open it: No such file"));
  EXPECT_THAT(refusal_of(path(".")), HasSubstr("cannot read it: Is a directory"));
}

TEST_F(Reader, TooManyStreamsAreRefused) {
  std::string text = header;
  for (std::size_t i = 0; i <= max_streams; ++i)
    text += "alloc," + std::to_string(i) + ",1," + std::to_string(i) + "\n";
  EXPECT_THAT(refusal(text), HasSubstr("t.csv:4098: the trace has more than 4096 streams"));
}

TEST_F(Reader, GzipIsKnownByContent) {
  write("plain", header + "alloc,1,8,0\nfree,1,8,0\n");
  ASSERT_EQ(run("gzip <plain >packed").status, 0);
  std::string packed = read("packed");
  EXPECT_EQ(spell(parse(packed)), "+8@0 -8@0 ");
  EXPECT_THAT(parse(packed + std::string(512, '\0')).warnings, testing::IsEmpty());
  EXPECT_THAT(parse(packed.substr(0, packed.size() - 1)).warnings,
              testing::ElementsAre(HasSubstr("cut short")));
  packed[packed.size() - 6] ^= 1;  // In the checksum.
  EXPECT_THAT(refusal(packed), HasSubstr("the gzip data is damaged"));
}

}  // namespace
}  // namespace forebay::cli
