#include "report/report.hpp"

#include <forebay/size.hpp>

#include "failure.hpp"
#include "output/format.hpp"
#include "output/output_file.hpp"
#include "output/words.hpp"
#include "report/page.hpp"
#include "report/smallest_memory.hpp"
#include "report/text.hpp"
#include "report/to_json.hpp"
#include "report/workers.hpp"
#include "trace/trace_files.hpp"

namespace forebay::cli {
namespace {

// Each takes some tens of kilobytes of the page, however much it is thinned.
constexpr std::size_t max_traces_in_a_page = 256;

Output page_output(const ReportRequest& request) {
  return {*request.page, OutputKind::page, request.force, request.files};
}

void check_request(const ReportRequest& request, bool json) {
  if (!request.page) return;
  if (*request.page == "-" && json) {
    throw BadInput{"the page and --json cannot share standard output; give -o a file's name"};
  }
  require_writable(page_output(request));
}

/// One trace is in memory at a time.
std::vector<Summary> analyse(const ReportRequest& request, TraceFiles& files, WorkersByParent& workers,
                             Page* page) {
  std::optional<std::uint64_t> limit;
  if (!request.limit.empty()) limit = parse_size(request.limit);
  std::optional<Fitter> fitter;
  if (!request.skip_fit) fitter.emplace();
  Progress progress{files.size() * (fitter ? 2 : 1)};

  std::vector<Summary> summaries;
  for (std::size_t i = 0; i < files.size(); ++i) {
    progress.begin_stage("reading " + files.name(i));
    const std::optional<Trace> trace = files.read(i);
    if (fitter) progress.begin_stage("fitting " + files.name(i));
    if (!trace) continue;
    const History history{*trace};
    Summary& summary = summaries.emplace_back(summarise(history, limit));
    summary.workers = std::move(workers[trace->path]);
    if (fitter) summary.fit = fitter->fit(*trace, summary, progress);
    if (page != nullptr) page->add(history, summary);
  }
  return summaries;
}

}  // namespace

void write_report(const ReportRequest& request, bool json) {
  check_request(request, json);
  std::vector<std::string> paths = request.files;
  WorkersByParent workers = set_workers_aside(paths, request.reading);
  TraceFiles files{paths, request.reading};
  if (request.page && files.size() > max_traces_in_a_page) {
    throw BadInput{text_of("a page holds up to {} traces, not {}; choose among them by a report without -o",
                           max_traces_in_a_page, files.size())};
  }
  Page page{files.size()};
  const std::vector<Summary> summaries = analyse(request, files, workers, request.page ? &page : nullptr);
  for (const Summary& summary : summaries) {
    for (const std::string& warning : summary.warnings) print_warning(summary.file, warning);
  }
  files.warn_of_idle();
  if (request.page == "-") return say("{}", page.html(summaries));
  // The page is written first, since a reader of the text, such as head, may end the command by closing the
  // pipe.
  if (request.page) {
    write_output(page_output(request), [&](OutputFile& file) { file.write(page.html(summaries)); });
  }
  say("{}", json ? findings_json(summaries, files.idle()) : findings_text(summaries));
  if (json) return;
  say("\n{}\n", request.page
                    ? text_of("Wrote {}; open it in a browser.", showable(*request.page))
                    : "Add -o report.html for a page with the timeline, the address map and every label.");
}

}  // namespace forebay::cli
