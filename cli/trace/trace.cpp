#include "trace/trace.hpp"

#include <algorithm>
#include <string_view>

#include "failure.hpp"
#include "output/format.hpp"
#include "output/words.hpp"
#include "trace/neighbours.hpp"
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

std::string_view without_indent(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

/// A title above a CSV header may start with a bracket too, so the second sign is looked at as well.
bool starts_as_json(std::string_view head) {
  const std::string_view text = without_indent(head);
  if (!text.starts_with('{') && !text.starts_with('[')) return false;
  const std::string_view rest = without_indent(text.substr(1));
  const std::string_view expected = text[0] == '{' ? "\"}" : "{[]";
  return rest.empty() || expected.find(rest[0]) != std::string_view::npos;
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
  if (!has("\"ph\"") && !has("\"schemaVersion\"")) refuse_neighbour(input, head);
  return read_profile(input);
}

/// The pages of torch.cuda._memory_viz have the snapshot's pickle in their script. Moves to it, if so.
bool enter_embedded_snapshot(Input& input, std::string_view head) {
  constexpr std::string_view key = "\"base64\"";
  const std::size_t at = head.find(key, head.find("local_files = [", head.find("<script")));
  if (!without_indent(head).starts_with('<') || at == std::string_view::npos) return false;
  const std::size_t quote = head.find('"', at + key.size());
  if (quote == std::string_view::npos) return false;
  input.skip(quote + 1);
  input.decode(decode_base64);
  return true;
}

void refuse_fenced_json(const Input& input, std::string_view head) {
  for (const std::string_view fence : {"```", "~~~"}) {
    const std::size_t line_end = head.find('\n', head.find(fence));
    if (line_end == std::string_view::npos || !starts_as_json(head.substr(line_end))) continue;
    input.refuse_line(
        0, text_of("this is JSON in a Markdown code block; keep only what is between its {} lines", fence));
  }
}

Trace read_table(Input& input, std::string_view head) {
  std::optional<CsvTable> table;
  try {
    table.emplace(input, std::vector<CsvTable::Layout>{{"op", "id", "size"},
                                                       {"action", "pointer", "size"},
                                                       {"lower", "upper", "size"},
                                                       {"start", "end", "size"},
                                                       {"begin", "end", "size"}});
  } catch (const BadInput&) {
    // Checked only after the failure, since a valid trace's title or labels may contain anything.
    refuse_neighbour(input, head);
    refuse_fenced_json(input, head);
    throw;
  }
  if (table->layout() == 0) return read_own_trace(*table);
  return table->layout() == 1 ? read_rmm_log(*table) : read_lifetimes(*table);
}

Trace read_any_format(Input& input) {
  constexpr std::size_t head_bytes = 4096;
  refuse_other_containers(input);
  const std::string head{input.peek(head_bytes).substr(0, head_bytes)};
  if (head.starts_with('\x80') || enter_embedded_snapshot(input, head)) return read_snapshot(input);
  if (auto trace = read_if_kokkos_events(input, head)) return std::move(*trace);
  return starts_as_json(head) ? read_json(input, head) : read_table(input, head);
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
  for (const std::string_view extension :
       {".gz", ".csv", ".json", ".pickle", ".pkl", ".html", ".stats", ".mem_events"}) {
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
