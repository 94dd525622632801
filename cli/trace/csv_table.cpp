#include "trace/csv_table.hpp"

#include <algorithm>

#include "output/format.hpp"
#include "output/words.hpp"
#include "trace/builder.hpp"
#include "trace/limits.hpp"
#include "trace/numbers.hpp"

namespace forebay::cli {
namespace {

std::string list_layouts(const std::vector<CsvTable::Layout>& layouts) {
  std::string text;
  for (const CsvTable::Layout& layout : layouts) {
    if (!text.empty()) text += " or ";
    for (const std::string_view name : layout) text += text_of("{}{}", name == layout[0] ? "" : ",", name);
  }
  return text;
}

}  // namespace

bool is_word(std::string_view text, std::string_view word) {
  return std::equal(text.begin(), text.end(), word.begin(), word.end(),
                    [](char letter, char wanted) { return detail::lower_case(letter) == wanted; });
}

CsvTable::CsvTable(Input& input, const std::vector<Layout>& layouts) : input_{input} {
  std::string first_text;
  std::size_t first_line = 0;
  while (input.line() < limits::title_lines && rows_.read(input)) {
    if (try_header(rows_[0], layouts)) return;
    if (first_line == 0 && !rows_[0].empty()) {
      first_text = in_quotes(rows_[0]);
      first_line = input.line();
    }
  }
  if (input.ended_in_zeros()) {
    input.refuse_line(0, "the file is binary; a trace is CSV, JSON or a pickle");
  }
  if (input.cut_short()) input.refuse_line(0, "the file is cut short before its first allocation");
  if (first_line == 0) input.refuse_line(1, "the file is empty");
  input.refuse_line(first_line, text_of("expected a header with the columns {}, not {}",
                                        list_layouts(layouts), first_text));
}

bool CsvTable::try_header(std::string_view line, const std::vector<Layout>& layouts) {
  for (const char separator : {',', ';', '\t', '|', ' '}) {
    if (separator == ' ' && line.starts_with('#')) continue;
    if (line.find(separator) == std::string_view::npos) continue;
    CsvRows names{separator};
    names.feed(std::string{line} + '\n');
    if (!names.next()) continue;
    header_.clear();
    for (std::size_t i = 0; i < names.size(); ++i) header_.push_back(lower_case(names[i]));
    for (layout_ = 0; layout_ < layouts.size(); ++layout_) {
      const auto present = [&](auto name) { return std::count(header_.begin(), header_.end(), name) > 0; };
      if (!std::all_of(layouts[layout_].begin(), layouts[layout_].end(), present)) continue;
      if (separator == ' ' && line.find("  ") < line.find_last_not_of(' ')) {
        input_.refuse(
            "the columns are lined up with spaces, which hides empty cells; put commas between them");
      }
      rows_.split_at(separator);
      return true;
    }
  }
  return false;
}

CsvTable::Column CsvTable::column(std::string_view name) const {
  const auto found = std::find(header_.begin(), header_.end(), name);
  if (found == header_.end()) return std::nullopt;
  if (std::find(found + 1, header_.end(), name) != header_.end()) {
    input_.refuse(text_of("two columns are named '{}'; remove one", name));
  }
  return found - header_.begin();
}

bool CsvTable::read_row() {
  if (!rows_.read(input_)) return false;
  line_ended_ = rows_.has_line_end();
  if (!rows_.has_open_quote()) return true;
  // A stray quote swallows the rows after it, whereas a cut leaves at most a label's few lines open.
  row_dropped_ = input_.cut_short() || (!line_ended_ && input_.line() == rows_.first_line());
  if (!row_dropped_) input_.refuse_line(rows_.first_line(), "a quote is never closed");
  return false;
}

bool CsvTable::is_empty_from(std::size_t first) const {
  while (first < rows_.size() && rows_[first].empty()) ++first;
  return first >= rows_.size();
}

/// An empty row, a comment, or the end of a Markdown block.
bool CsvTable::is_decoration() const {
  const std::string_view first = rows_[0];
  if ((first.empty() || first.starts_with('#') || first == "```") && is_empty_from(1)) return true;
  // A comment may have separators in it, but an id or a label may start with # too.
  const bool cannot_be_data = header_[0] == "op" || header_[0] == "thread" || rows_.size() != header_.size();
  return (first == "#" || first.starts_with("# ")) && cannot_be_data;
}

bool CsvTable::is_header() const {
  // Each of several files that were joined may have a byte-order mark.
  const std::string_view first = rows_[0];
  if (!is_word(first.substr(first.starts_with("\xEF\xBB\xBF") ? 3 : 0), header_[0])) return false;
  std::size_t same = 1;
  while (same < header_.size() && is_word(rows_[same], header_[same])) ++same;
  return same == header_.size();
}

bool CsvTable::next_row() {
  for (std::size_t passed = 0; read_row(); ++passed) {
    if (passed > limits::empty_rows)
      input_.refuse("over two million rows in a row are empty; is this a trace?");
    if (is_decoration()) {
      // The rows up to the next quote would be lost with it.
      if (input_.line() != rows_.first_line() && !is_empty_from(1))
        input_.refuse_line(rows_.first_line(),
                           "a quote in this comment is not closed on its line; remove it");
      continue;
    }
    if (is_header()) {
      joins_.push_back(input_.line());
      continue;
    }
    // A separator inside a number, as in 1,024, would otherwise shift the fields unnoticed.
    if (!is_empty_from(header_.size())) {
      input_.refuse(text_of("the row has {} fields but the header {}", rows_.size(), header_.size()));
    }
    if (line_ended_) return true;
    if (input_.ended_in_zeros() && !input_.only_padding_remains())
      input_.refuse("the row has a zero byte in it");
    const bool lacks_size = header_.back() == "size" && rows_[header_.size() - 1].empty();
    row_dropped_ = input_.cut_short() || rows_.size() < header_.size() || lacks_size;
    return !row_dropped_;
  }
  return false;
}

void CsvTable::report_end(TraceBuilder& builder) const {
  if (row_dropped_) {
    builder.warn_cut_short(text_of("Its last row, on line {}, is left out.", input_.line()));
  } else if (input_.ended_in_zeros()) {
    builder.warn_cut_short(text_of(
        "Zero bytes follow line {}, as when a process is killed or its disk fills up.", input_.line()));
  } else if (input_.cut_short()) {
    builder.warn_cut_short();
  } else if (!line_ended_) {
    builder.warn(text_of("Line {}, the last, has no line end, so the file may be cut short.", input_.line()));
  }
}

std::uint64_t CsvTable::bytes(Column column) const {
  const std::string_view text = field(column);
  if (const auto bytes = parse_whole(text)) return *bytes;
  if (!text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos) {
    refuse(column, "is more than 64 bits can hold");
  }
  if (!text.empty() && parse_scaled(text, 0) > 0) {
    refuse(column,
           "is not a number of bytes beyond doubt: it is rounded, or its point may mark thousands or a "
           "fraction; write digits alone, such as 4096");
  }
  refuse(column, "is not a number of bytes; write digits alone, such as 4096");
}

void CsvTable::refuse(Column column, std::string_view fault) const {
  if (*column >= rows_.size()) input_.refuse(text_of("the row ends before its '{}' field", header_[*column]));
  input_.refuse(text_of("{} {} {}", header_[*column], in_quotes(field(column)), fault));
}

}  // namespace forebay::cli
