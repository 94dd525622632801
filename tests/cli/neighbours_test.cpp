// Files that are near to a trace: some hold one, and the rest are named.
#include "cli/reading.hpp"

namespace forebay::cli {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;

class MemoryPage : public Reader {
 public:
  /// As torch.cuda._memory_viz lays it out.
  [[nodiscard]] std::string page_of(const std::string& pickle) const {
    write("s.pickle", pickle + std::string(3 - pickle.size() % 3, '\0'));
    return "\n<!DOCTYPE html>\n<html>\n<body>\n<script type=\"module\">\n"
           R"(const local_files = [{"name": "snapshot.pickle", "base64": ")" +
           made_by("base64 -w0 s.pickle") + "\"}]\n</script>\n</body>\n";
  }
};

TEST_F(MemoryPage, GivesItsSnapshot) {
  const std::string clean = converted(load(sample("snapshot.pickle")));
  EXPECT_EQ(converted(parse(page_of(pickled("")))), clean);
  write("long.html", page_of(pickled("s['more'] = 'x' * 300_000")));
  EXPECT_EQ(converted(parse(made_by("iconv -t utf-16 long.html | gzip"))), clean);
}

TEST_F(MemoryPage, CutOrDamagedIsSaidToBe) {
  std::string page = page_of(pickled(""));
  EXPECT_THAT(parse(page.substr(0, page.size() - 100)).warnings, Contains(HasSubstr("cut short")));
  EXPECT_THAT(refusal(page + page), HasSubstr("several snapshots"));
  page[page.size() / 2] = '?';
  EXPECT_THAT(refusal(page), HasSubstr("the snapshot in the page is damaged"));
}

TEST_F(MemoryPage, OfAProfileHasTheHostLastAndNoReserve) {
  const Trace trace =
      parse(page_of(pickled("s = {'device_traces': [[{**event('alloc', 0, 64, None), 'category': 'input'}]],"
                            " 'segments': [segment(0, 1 << 40, [block(0, 64)])]}")));
  EXPECT_EQ(spell(trace), "+64@0 ");
  EXPECT_THAT(trace.chosen_sources(), testing::ElementsAre("host"));
  EXPECT_FALSE(trace.peak_reserved_bytes);
}

TEST_F(Reader, UnderTheOlderHeadersABufferLivesAtItsEnd) {
  for (const std::string columns :
       {"id,start,end,size", "buffer_id,begin,end,size", "Buffer,Start,End,Size"}) {
    const Trace trace = parse(columns + "\na,0,2,10\nb,2,2,20\nc,3,4,5\n");
    EXPECT_EQ(spell(trace), "+10@0 +20@0 -10@0 -20@0 +5@0 -5@0 ") << columns;
    EXPECT_EQ(spell_labels(trace), "a|b|c|");
  }
  EXPECT_EQ(parse("lower,upper,start,end,size\n0,2,0,9,10\n2,3,0,9,20\n").peak_live_bytes, 20);
  EXPECT_THAT(refusal("start,end,size\n5,2,10\n"), HasSubstr("t.csv:2: end '2' is less than its start, 5"));
}

TEST_F(Reader, JsonInAMarkdownFenceIsNamed) {
  for (const std::string opening : {"```\n", "```json\r\n", "My profile:\n\n~~~json\n  "}) {
    EXPECT_THAT(refusal(opening + "{\"traceEvents\": []}\n```\n"),
                HasSubstr("JSON in a Markdown code block"));
  }
  EXPECT_THAT(refusal("```\nname,bytes\n```\n"), HasSubstr("expected a header"));
}

TEST_F(Reader, ANeighbouringFormatIsNamedWithWhatToRecord) {
  using namespace std::string_literals;
  struct Case {
    std::string text;
    const char* name;
    const char* advice;
  };
  for (const auto& [text, name, advice] : {
           Case{"# Memory Events\nPtr,Time,Name\n0x80,0.5,x\n", "Kokkos", "forebay run --kokkos"},
           Case{"# Space Cuda\n# Time(s)  Size(MB)   HighWater(MB)\n", "memspace_usage", "mem_events"},
           Case{"\x0A\x04\x08\x01\x10\x02\x0A\x04\x08\x03\x10\x04\x32\0"s, "JAX's memory.prof",
                "xla_dump_to"},
           Case{"[ 71][10:00:00:000001][info  ] ----- RMM LOG BEGIN [PTDS DISABLED] -----\n", "rmm_log.txt",
                "logging=True"},
           Case{"[ 71][10:00:00:000001][error ] [A][Stream 0x1][Upstream 8B][FAILURE]\n", "rmm_log.txt",
                "logging=True"},
           Case{"|====|\n|  PyTorch CUDA memory summary, device ID 0 |\n", "memory_summary",
                "_dump_snapshot"},
           Case{R"({"active.all.allocated": 3})", "memory_stats", "_dump_snapshot"},
           Case{"[[1700000000], [[0, 512]]]", "export_memory_timeline", "export_chrome_trace"},
           Case{"<html><title>GPU Memory Timeline HTML</title><img src='" + std::string(2 << 20, 'A'),
                "export_memory_timeline", "export_chrome_trace"},
           Case{"timestamp, memory.used [MiB]\n", "nvidia-smi", "--trace"},
           Case{"desc: (none)\ncmd: ./a\ntime_unit: i\n", "Massif", "trace=run.csv"},
           Case{"SQLite format 3\0"s, "Nsight Systems", "trace=run.csv"},
           Case{"memray\0\x0B"s, "Memray", "--trace"},
           Case{made_by("forebay report '" + sample("own.csv") + "' -o r.html >/dev/null && cat r.html"),
                "forebay report", "the trace"},
       }) {
    EXPECT_THAT(refusal(text), AllOf(HasSubstr("t.csv: this is"), HasSubstr(name), HasSubstr(advice)));
  }
}

TEST_F(Reader, ATitleOrLabelThatNamesANeighbourIsOnlyText) {
  const std::string text =
      "<b># Memory Events\nop,id,size,label\nalloc,1,8,NVIDIA-SMI local_files \"base64\": \"x\"\n";
  EXPECT_EQ(spell_labels(parse(text)), "NVIDIA-SMI local_files \"base64\": \"x\"|");
  EXPECT_THAT(refusal(text + "alloc,2,x\n"), HasSubstr("t.csv:4: size 'x'"));
}

}  // namespace
}  // namespace forebay::cli
