#include "trace/trace.hpp"

#include <array>
#include <string_view>

#include "output/format.hpp"
#include "output/words.hpp"
#include "trace/readers.hpp"
#include "trace/selection.hpp"

namespace forebay::cli {
namespace {

void refuse_other_containers(Input& input) {
  using namespace std::string_view_literals;
  for (const auto& [magic, what] :
       {std::pair{"PK\x03\x04"sv, "a zip archive, a spreadsheet or the work of torch.save"},
        {"\x28\xB5\x2F\xFD", "packed with zstd"},
        {"\xFD\x37zXZ", "packed with xz"},
        {"BZh91AY", "packed with bzip2"},
        {"\x1F\x8B", "gzipped twice"}}) {
    if (input.peek(magic.size()).starts_with(magic)) {
      input.refuse(text_of("the file is {}; a trace is CSV, JSON or a pickle, plain or gzipped", what));
    }
  }
}

/// A title above a CSV header may start with a bracket too, so the second sign is looked at as well.
bool starts_as_json(std::string_view head) {
  constexpr std::string_view space = " \t\r\n";
  const std::size_t first = head.find_first_not_of(space);
  if (first == std::string_view::npos || (head[first] != '{' && head[first] != '[')) return false;
  const std::size_t second = head.find_first_not_of(space, first + 1);
  const std::string_view expected = head[first] == '{' ? "\"}" : "{[]";
  return second == std::string_view::npos || expected.find(head[second]) != std::string_view::npos;
}

Trace read_json(Input& input, std::string_view head) {
  const auto has = [&](std::string_view key) { return head.find(key) != std::string_view::npos; };
  if (has("\"traceEvents\"")) return read_profile(input);
  if (has("\"category\"") && (has("\"numeric_args\"") || has("\"string_args\"")))
    return read_umpire_log(input);
  if (has("\"kind\"") && has("\"payload\"")) {
    input.refuse(
        "this is the replay log of Umpire 6 or earlier; only the .stats log of Umpire 2022 or later is read");
  }
  return read_profile(input);
}

Trace read_any_format(Input& input) {
  constexpr std::size_t head_bytes = 4096;
  refuse_other_containers(input);
  const std::string_view head = input.peek(head_bytes).substr(0, head_bytes);
  if (head.starts_with('\x80')) return read_snapshot(input);
  if (starts_as_json(head)) return read_json(input, head);

  CsvTable table{input, {{"op", "id", "size"}, {"action", "pointer", "size"}, {"lower", "upper", "size"}}};
  constexpr std::array readers{read_own_trace, read_rmm_log, read_lifetimes};
  return readers[table.layout()](table);
}

}  // namespace

std::vector<std::string> Trace::chosen_sources() const {
  std::vector<std::string> names;
  for (const Source& source : sources) {
    if (source.chosen) names.push_back(source.name);
  }
  return names;
}

std::string short_name(std::string_view path) {
  std::string_view name = path;
  name.remove_prefix(name.find_last_of('/') + 1);
  for (const std::string_view extension : {".gz", ".csv", ".json", ".pickle", ".pkl", ".stats"}) {
    if (name.size() > extension.size() && name.ends_with(extension)) name.remove_suffix(extension.size());
  }
  return showable(name);
}

Trace read_trace(const std::string& path, const ReadOptions& options) {
  Input input{path};
  Trace trace = read_any_format(input);
  trace.name = short_name(trace.path);
  select_sources(trace, options);
  return trace;
}

Trace spread_over_streams(Trace trace, std::size_t streams) {
  for (Trace::Event& event : trace.events) {
    event.stream = static_cast<std::uint16_t>(event.names_block() ? event.index % streams : 0);
  }
  trace.streams = streams;
  return trace;
}

}  // namespace forebay::cli
