#include "trace/trace.hpp"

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

Trace read_trace(const std::string& path) {
  Input input{path};
  Trace trace = read_csv_trace(input);
  trace.path = input.name();
  return trace;
}

Trace spread_over_streams(Trace trace, std::size_t streams) {
  for (Trace::Event& event : trace.events) {
    event.stream = static_cast<std::uint16_t>(event.allocation % streams);
  }
  trace.streams = streams;
  return trace;
}

}  // namespace forebay::cli
