#include "report/report.hpp"

#include <forebay/size.hpp>

#include <algorithm>
#include <map>

#include "failure.hpp"
#include "output/format.hpp"
#include "report/page.hpp"
#include "report/page_file.hpp"
#include "report/smallest_memory.hpp"
#include "report/text.hpp"
#include "report/to_json.hpp"
#include "report/words.hpp"

namespace forebay::cli {
namespace {

// Each takes some tens of kilobytes of the page, however much it is thinned.
constexpr std::size_t most_traces_in_a_page = 256;

void check_request(const ReportRequest& request, bool json) {
  if (std::count(request.files.begin(), request.files.end(), "-") > 1) {
    throw BadInput{"standard input can be read only once; save the other traces as files"};
  }
  if (!request.page) return;
  if (*request.page == "-" && json) {
    throw BadInput{"the page and --json cannot share standard output; give -o a file's name"};
  }
  if (request.files.size() > most_traces_in_a_page) {
    throw BadInput{text_of("a page holds up to {} traces, not {}; choose among them by a report without -o",
                           most_traces_in_a_page, request.files.size())};
  }
  check_page_path(*request.page, request.files);
}

/// Ranks often keep files of one name in folders of their own, and then only the path tells them apart.
std::vector<std::string> distinct_names(const std::vector<std::string>& files) {
  std::vector<std::string> names;
  std::map<std::string, std::size_t> uses;
  for (const std::string& file : files) {
    Trace named;
    named.path = file == "-" ? "standard input" : file;
    ++uses[names.emplace_back(named.name())];
  }
  std::map<std::string, std::size_t> repeats;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (uses[names[i]] > 1) names[i] = files[i];
    if (const std::size_t repeat = ++repeats[names[i]]; repeat > 1) names[i] += text_of(" ({})", repeat);
    names[i] = showable(names[i]);
  }
  return names;
}

/// One trace is in memory at a time.
std::vector<Summary> analyse(const ReportRequest& request, Page* page) {
  std::optional<std::uint64_t> limit;
  if (!request.limit.empty()) limit = parse_size(request.limit);
  std::optional<Fitter> fitter;
  if (!request.skip_fit) fitter.emplace();
  const std::vector<std::string> names = distinct_names(request.files);
  Progress progress{names.size() * (fitter ? 2 : 1)};

  std::vector<Summary> summaries;
  for (std::size_t i = 0; i < names.size(); ++i) {
    progress.begin_stage("reading " + names[i]);
    const Trace trace = read_trace(request.files[i], request.reading);
    if (fitter) progress.begin_stage("fitting " + names[i]);
    const Fit fit = fitter ? fitter->fit(trace, progress) : Fit{};
    const History history{trace};
    Summary& summary = summaries.emplace_back(summarise(history, limit));
    summary.name = names[i];
    summary.fit = fit;
    if (page != nullptr) page->add(history, summary);
  }
  return summaries;
}

}  // namespace

void write_report(const ReportRequest& request, bool json) {
  check_request(request, json);
  Page page{request.files.size()};
  const std::vector<Summary> summaries = analyse(request, request.page ? &page : nullptr);
  for (const Summary& summary : summaries) {
    for (const std::string& warning : summary.warnings) {
      std::fputs(text_of("forebay: warning: {}: {}\n", summary.name, warning).c_str(), stderr);
    }
  }
  if (request.page == "-") return say("{}", page.html(summaries));
  say("{}", json ? findings_json(summaries) : findings_text(summaries));
  if (request.page) write_page_file(*request.page, page.html(summaries));
  if (json) return;
  say("\n{}\n", request.page
                    ? text_of("Wrote {}; open it in a browser.", showable(*request.page))
                    : "Add -o report.html for a page with the timeline, the address map and every label.");
}

}  // namespace forebay::cli
