#include "trace/csv_table.hpp"

#include <algorithm>
#include <new>

#include "output/format.hpp"
#include "output/words.hpp"
#include "trace/builder.hpp"
#include "trace/limits.hpp"
#include "trace/numbers.hpp"

namespace forebay::cli {
namespace {

std::string_view without_line_end(std::string_view line) {
  return line.substr(0, line.find_last_not_of("\r\n") + 1);
}

bool has_line_end(std::string_view line) {
  return line.ends_with('\n') || line.ends_with('\r');
}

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

CsvRow::CsvRow(char separator) {
  csv_init(&parser_, CSV_REPALL_NL);
  csv_set_delim(&parser_, static_cast<unsigned char>(separator));
  // It would otherwise grow a long field's buffer by 128 bytes at a time.
  csv_set_blk_size(&parser_, 16 * 1024);
}

CsvRow::~CsvRow() {
  csv_free(&parser_);
}

bool CsvRow::add_line(std::string_view line) {
  if (complete_) {
    text_.clear();
    ends_.clear();
  }
  complete_ = false;
  // The \n of \r\n is a label's own inside quotes; after the row's end it would be an empty row.
  const bool two_byte_end = line.ends_with("\r\n");
  parse(line.substr(0, line.size() - (two_byte_end ? 1 : 0)));
  if (!complete_ && (two_byte_end || !has_line_end(line))) parse("\n");
  return complete_;
}

void CsvRow::parse(std::string_view text) {
  const auto on_field = [](void* field, std::size_t length, void* self) {
    CsvRow& row = *static_cast<CsvRow*>(self);
    row.ends_.push_back(row.text_.append(static_cast<char*>(field), length).size());
  };
  const auto on_row = [](int /*terminator*/, void* self) { static_cast<CsvRow*>(self)->complete_ = true; };
  if (csv_parse(&parser_, text.data(), text.size(), on_field, on_row, this) != text.size())
    throw std::bad_alloc{};
}

std::string_view CsvRow::operator[](std::size_t index) const {
  if (index >= ends_.size()) return "";
  const std::size_t start = index == 0 ? 0 : ends_[index - 1];
  return {text_.data() + start, ends_[index] - start};
}

CsvTable::CsvTable(Input& input, const std::vector<Layout>& layouts) : input_{input} {
  std::string first_text;
  std::size_t first_line = 0;
  while (input.line() < limits::title_lines) {
    const auto line = input.next_line();
    if (!line) break;
    if (try_header(*line, layouts)) return;
    if (first_line == 0 && !without_line_end(*line).empty()) {
      first_text = in_quotes(without_line_end(*line));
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
    if (line.find(separator) == std::string_view::npos || !row_.emplace(separator).add_line(line)) continue;
    header_.clear();
    for (std::size_t i = 0; i < row_->size(); ++i) header_.push_back(lower_case((*row_)[i]));
    for (layout_ = 0; layout_ < layouts.size(); ++layout_) {
      const auto present = [&](auto name) { return std::count(header_.begin(), header_.end(), name) > 0; };
      if (!std::all_of(layouts[layout_].begin(), layouts[layout_].end(), present)) continue;
      if (separator == ' ' && line.find("  ") < line.find_last_not_of(" \r\n")) {
        input_.refuse(
            "the columns are lined up with spaces, which hides empty cells; put commas between them");
      }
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
  auto line = input_.next_line();
  if (!line) return false;
  const std::size_t first_line = input_.line();
  for (std::size_t length = 0;;) {
    line_ended_ = has_line_end(*line);
    if (row_->add_line(*line)) return true;
    length += line->size();
    line = input_.next_line();
    // A stray quote swallows the rows after it, whereas a cut leaves at most a label's few lines open.
    row_dropped_ = !line && (input_.cut_short() || (!line_ended_ && input_.line() == first_line));
    if (row_dropped_) return false;
    if (!line || length > limits::line_bytes) input_.refuse_line(first_line, "a quote is never closed");
  }
}

bool CsvTable::is_empty_from(std::size_t first) const {
  while (first < row_->size() && (*row_)[first].empty()) ++first;
  return first >= row_->size();
}

/// An empty row, a comment, or the end of a Markdown block.
bool CsvTable::is_decoration() const {
  const std::string_view first = (*row_)[0];
  if ((first.empty() || first.starts_with('#') || first == "```") && is_empty_from(1)) return true;
  // A comment may have separators in it, but an id or a label may start with # too.
  const bool cannot_be_data = header_[0] == "op" || header_[0] == "thread" || row_->size() != header_.size();
  return (first == "#" || first.starts_with("# ")) && cannot_be_data;
}

bool CsvTable::is_header() const {
  std::size_t same = 0;
  while (same < header_.size() && is_word((*row_)[same], header_[same])) ++same;
  return same == header_.size();
}

bool CsvTable::next_row() {
  for (std::size_t passed = 0; read_row(); ++passed) {
    if (passed > limits::empty_rows)
      input_.refuse("over two million rows in a row are empty; is this a trace?");
    if (is_decoration()) continue;
    if (is_header()) {
      joins_.push_back(input_.line());
      continue;
    }
    // A separator inside a number, as in 1,024, would otherwise shift the fields unnoticed.
    if (!is_empty_from(header_.size())) {
      input_.refuse(text_of("the row has {} fields but the header {}", row_->size(), header_.size()));
    }
    if (line_ended_) return true;
    if (input_.ended_in_zeros() && !input_.only_padding_remains())
      input_.refuse("the row has a zero byte in it");
    const bool lacks_size = header_.back() == "size" && (*row_)[header_.size() - 1].empty();
    row_dropped_ = input_.cut_short() || row_->size() < header_.size() || lacks_size;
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
  if (*column >= row_->size()) input_.refuse(text_of("the row ends before its '{}' field", header_[*column]));
  input_.refuse(text_of("{} {} {}", header_[*column], in_quotes(field(column)), fault));
}

}  // namespace forebay::cli
