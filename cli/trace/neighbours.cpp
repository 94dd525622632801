#include "trace/neighbours.hpp"

#include <algorithm>
#include <array>

#include "output/format.hpp"

namespace forebay::cli {
namespace {

using namespace std::string_view_literals;

struct Neighbour {
  std::string_view start;  ///< What the file begins with, if that is fixed.
  std::string_view mark;   ///< What else is near its beginning.
  std::string_view what;
  std::string_view instead;
};

constexpr std::string_view on_forebay =
    "record the program on Forebay with FOREBAY_OPTIONS=trace=run.csv, or a Python program with: python -m "
    "forebay --trace run.csv PROGRAM";
constexpr std::string_view torch_snapshot =
    "call torch.cuda.memory._record_memory_history() early in the program, and save a snapshot with "
    "torch.cuda.memory._dump_snapshot()";
constexpr std::string_view torch_profile =
    "record with profile_memory=True, and save the profile with export_chrome_trace()";
constexpr std::string_view rmm_csv =
    "record RMM's CSV log with rmm.reinitialize(logging=True, log_file_name=\"rmm.csv\"), or with "
    "logging_resource_adaptor in C++";
constexpr std::string_view kokkos_rows =
    "give the .mem_events file as Kokkos Tools wrote it, or record with: forebay run --kokkos -- PROGRAM";
constexpr std::string_view xla_lifetimes =
    "record the buffers' sizes and live ranges with XLA_FLAGS=--xla_dump_to=FOLDER, and write them as CSV "
    "with "
    "the columns id,lower,upper,size";
constexpr std::string_view rmm_debug_log =
    "RMM's debug log, rmm_log.txt, which is not its log of allocations";
constexpr std::string_view torch_timeline =
    "PyTorch's export_memory_timeline(), which has no blocks to pair with their frees";
constexpr std::string_view its_trace = "give the trace that it was made from";

constexpr auto neighbours = std::to_array<Neighbour>({
    {"", "# Memory Events", "a file of Kokkos Tools whose columns have been changed", kokkos_rows},
    {"", "HighWater(MB)", "the .memspace_usage file of Kokkos Tools, which has only totals", kokkos_rows},
    // pprof's first two sample types, with the strings numbered as XLA numbers them.
    {"\x0A\x04\x08\x01\x10\x02\x0A\x04\x08\x03\x10\x04", "",
     "a pprof profile such as JAX's memory.prof, which has only totals by call stack", xla_lifetimes},
    {"BufferAssignment:", "", "XLA's buffer assignment, which is not read",
     "write its buffers' sizes and live ranges as CSV with the columns id,lower,upper,size"},
    {"", "----- RMM LOG", rmm_debug_log, rmm_csv},
    {"", "[A][Stream ", rmm_debug_log, rmm_csv},
    {"", "[A][stream ", rmm_debug_log, rmm_csv},
    {"", "PyTorch CUDA memory summary", "PyTorch's memory_summary(), which has only totals", torch_snapshot},
    {"{", "\"active.all.", "PyTorch's memory_stats(), which has only totals", torch_snapshot},
    {"", "\"segment_type\"", "a PyTorch memory snapshot as JSON, and only its pickle is read",
     torch_snapshot},
    {"", "CUDA out of memory", "a log with PyTorch's out-of-memory error, which has only totals",
     torch_snapshot},
    {"", "Self CPU", "the table of PyTorch's profiler, which has only totals by operator", torch_profile},
    {"<", "Memory Timeline HTML", "PyTorch's export_memory_timeline(), which is a picture", torch_profile},
    {"[[1", "", torch_timeline, torch_profile},
    {"[[-1", "", torch_timeline, torch_profile},
    {"", "NVIDIA-SMI", "the output of nvidia-smi, which has only totals", on_forebay},
    {"", "memory.used [MiB]", "the output of nvidia-smi, which has only totals", on_forebay},
    {"SQLite format 3", "", "an SQLite database, such as Nsight Systems exports, which is not read",
     on_forebay},
    {"NVIDIA Tegra Profiler Report", "", "a report of Nsight Systems, which is not read", on_forebay},
    {"desc:", "time_unit:", "the output of Valgrind's Massif, which has only samples of totals", on_forebay},
    {"v ", "\nX ", "a recording of heaptrack, which is not read", on_forebay},
    {"heap profile:", "", "a heap profile of gperftools, which has only totals by call stack", on_forebay},
    {"heap_v2/", "", "a heap profile of jemalloc, which has only totals by call stack", on_forebay},
    {"= Start", "", "the log of glibc's mtrace, which is not read", on_forebay},
    {"memray\0"sv, "", "a capture of Memray, which is not read", on_forebay},
    {"\x04\x22\x4D\x18", "", "packed with LZ4, like a capture of Memray, which is not read", on_forebay},
    {"CMDLINE ", "\nMEM ", "the output of mprof, which has only samples of totals", on_forebay},
    {"<", "<title>Memory report</title>", "a page of forebay report", its_trace},
    {"<", "<svg", "a picture, such as a flame graph", its_trace},
    {"<", "", "a web page or XML with no PyTorch memory snapshot in it", torch_snapshot},
});

}  // namespace

void refuse_neighbour(const Input& input, std::string_view head) {
  const std::string_view text = head.substr(std::min(head.find_first_not_of(" \t\r\n"), head.size()));
  for (const Neighbour& each : neighbours) {
    if ((head.starts_with(each.start) || text.starts_with(each.start)) &&
        head.find(each.mark) != std::string_view::npos)
      input.refuse_line(0, text_of("this is {}; {}", each.what, each.instead));
  }
}

}  // namespace forebay::cli
