#include "trace/csv_trace.hpp"

#include <charconv>
#include <utility>

#include "output/format.hpp"
#include "trace/builder.hpp"
#include "trace/csv_table.hpp"

namespace forebay::cli {
namespace {

// pandas writes 4096.0 once a column has an empty cell. Other forms are left to be refused: 4.000 is
// ambiguous, and a spreadsheet's 1.5E+08 has been rounded.
std::string without_point_zero(std::string text) {
  if (text.size() > 2 && text.ends_with(".0")) text.resize(text.size() - 2);
  return text;
}

std::uint64_t parse_bytes(const Input& input, std::string_view text) {
  std::uint64_t bytes = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), bytes);
  if (error == std::errc::result_out_of_range) {
    input.refuse(text_of("size {} is more than 64 bits can hold", excerpt(text)));
  }
  if (error != std::errc{} || end != text.end()) {
    input.refuse(
        text_of("size {} is not a number of bytes; write digits alone, such as 4096", excerpt(text)));
  }
  return bytes;
}

}  // namespace

Trace read_csv_trace(Input& input) {
  CsvTable table{input, {"op", "id", "size"}};
  const std::size_t op_column = *table.column("op");
  const std::size_t id_column = *table.column("id");
  const std::size_t size_column = *table.column("size");
  const std::optional<std::size_t> stream_column = table.column("stream");

  TraceBuilder builder{input};
  while (table.next_row()) {
    const std::string op = lower_case(table.field(op_column));
    if (op == "step") {
      builder.step();
      continue;
    }
    if (op != "alloc" && op != "free") {
      input.refuse(text_of("op {} is not alloc, free or step", excerpt(table.field(op_column))));
    }
    const std::string& id = table.field(id_column);
    const std::string size = without_point_zero(table.field(size_column));
    const std::string stream = stream_column ? without_point_zero(table.field(*stream_column)) : "";
    if (op == "alloc") {
      builder.allocate(id, parse_bytes(input, size), stream);
    } else {
      builder.free(id, size.empty() ? std::nullopt : std::optional{parse_bytes(input, size)}, stream);
    }
  }
  return std::move(builder).finish();
}

}  // namespace forebay::cli
