#include "trace/trace_files.hpp"

#include <algorithm>
#include <cstdio>
#include <map>
#include <utility>

#include "failure.hpp"
#include "output/format.hpp"
#include "output/words.hpp"
#include "trace/input.hpp"

namespace forebay::cli {
namespace {

/// Ranks often keep files of one name in folders of their own, and then only the path tells them apart.
std::vector<std::string> distinct_names(const std::vector<std::string>& files) {
  std::vector<std::string> names;
  std::map<std::string, std::size_t> uses;
  for (const std::string& file : files) ++uses[names.emplace_back(short_name(input_name(file)))];
  std::map<std::string, std::size_t> repeats;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (uses[names[i]] > 1) names[i] = showable(files[i]);
    if (const std::size_t repeat = ++repeats[names[i]]; repeat > 1) names[i] += text_of(" ({})", repeat);
  }
  return names;
}

void print_remark(std::string_view kind, const std::string& file, std::string_view sentence) {
  std::fputs(text_of("forebay: {}: {}: {}\n", kind, showable(file), sentence).c_str(), stderr);
}

}  // namespace

TraceFiles::TraceFiles(std::vector<std::string> files, ReadOptions options)
    : files_{std::move(files)}, options_{std::move(options)}, names_{distinct_names(files_)} {
  if (std::count(files_.begin(), files_.end(), "-") > 1) {
    throw BadInput{"standard input can be read only once; save the other traces as files"};
  }
}

std::optional<Trace> TraceFiles::read(std::size_t index) {
  try {
    Trace trace = read_trace(files_[index], options_);
    trace.name = names_[index];
    require_one_run(trace);
    return trace;
  } catch (const IdleTrace& error) {
    if (size() == 1) throw;
    why_idle_.emplace_back(error.what());
  }
  idle_.push_back(input_name(files_[index]));
  if (idle_.size() == size()) throw BadInput{text_of("none of the {} traces has an allocation", size())};
  return std::nullopt;
}

// A run replaces only its own ranks' files, so a pattern also finds those that a larger run left.
void TraceFiles::require_one_run(const Trace& trace) {
  const std::size_t suffix = trace.path.rfind(".rank");
  const std::uint64_t ranks = trace.sources.empty() ? 0 : trace.sources.front().facts.ranks;
  if (suffix == std::string::npos || ranks == 0) return;
  const Run& first = runs_.try_emplace(trace.path.substr(0, suffix), Run{trace.path, ranks}).first->second;
  if (first.ranks == ranks) return;
  throw BadInput{
      text_of("{} is from a run of {} ranks, but {} is from one of {}; leave out the earlier run's files",
              showable(trace.path), ranks, showable(first.file), first.ranks)};
}

std::vector<Trace> TraceFiles::read_all() {
  std::vector<Trace> traces;
  for (std::size_t index = 0; index < size(); ++index) {
    if (std::optional<Trace> trace = read(index)) print_remarks(traces.emplace_back(std::move(*trace)));
  }
  warn_of_idle();
  return traces;
}

void TraceFiles::warn_of_idle() const {
  for (const std::string& why : why_idle_) {
    std::fputs(text_of("forebay: warning: {}, so it is left out.\n", why).c_str(), stderr);
  }
}

void print_warning(const std::string& file, std::string_view sentence) {
  print_remark("warning", file, sentence);
}

void print_remarks(const Trace& trace) {
  for (const std::string& warning : trace.warnings) print_warning(trace.path, warning);
  for (const std::string& notice : trace.notices) print_remark("note", trace.path, notice);
}

}  // namespace forebay::cli
