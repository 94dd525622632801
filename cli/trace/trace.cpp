#include "trace/trace.hpp"

#include <cstdio>
#include <string_view>

#include "trace/csv_trace.hpp"
#include "trace/input.hpp"

namespace forebay::cli {

std::string Trace::name() const {
  std::string_view name = path;
  name.remove_prefix(name.find_last_of('/') + 1);
  for (const std::string_view extension : {".gz", ".csv"}) {
    if (name.size() > extension.size() && name.ends_with(extension)) name.remove_suffix(extension.size());
  }
  return std::string{name};
}

Trace read_trace(const std::string& path, const ReadOptions& /*options*/) {
  Input input{path};
  Trace trace = read_csv_trace(input);
  trace.path = input.name();
  return trace;
}

void print_remarks(const Trace& trace) {
  for (const std::string& warning : trace.warnings) {
    std::fprintf(stderr, "forebay: warning: %s: %s\n", trace.path.c_str(), warning.c_str());
  }
  for (const std::string& notice : trace.notices) {
    std::fprintf(stderr, "forebay: note: %s: %s\n", trace.path.c_str(), notice.c_str());
  }
}

Trace spread_over_streams(Trace trace, std::size_t streams) {
  for (Trace::Event& event : trace.events) {
    event.stream = static_cast<std::uint16_t>(event.index % streams);
  }
  trace.streams = streams;
  return trace;
}

}  // namespace forebay::cli
