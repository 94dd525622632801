#include "trace/csv_table.hpp"

#include <algorithm>
#include <new>

#include "output/format.hpp"

namespace forebay::cli {
namespace {

constexpr std::size_t most_title_lines = 100;

bool all_empty(const std::vector<std::string>& fields, std::size_t first) {
  while (first < fields.size() && fields[first].empty()) ++first;
  return first >= fields.size();
}

}  // namespace

std::string lower_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return text;
}

CsvRow::CsvRow(char separator) {
  csv_init(&parser_, CSV_REPALL_NL);
  csv_set_delim(&parser_, static_cast<unsigned char>(separator));
}

CsvRow::~CsvRow() {
  csv_free(&parser_);
}

bool CsvRow::add_line(std::string_view line) {
  if (complete_) fields.clear();
  complete_ = false;
  const auto on_field = [](void* text, std::size_t length, void* self) {
    static_cast<CsvRow*>(self)->fields.emplace_back(std::string_view{static_cast<char*>(text), length});
  };
  const auto on_row = [](int /*terminator*/, void* self) { static_cast<CsvRow*>(self)->complete_ = true; };
  for (const std::string_view part : {line, std::string_view{"\n"}}) {
    if (csv_parse(&parser_, part.data(), part.size(), on_field, on_row, this) != part.size()) {
      throw std::bad_alloc{};
    }
  }
  return complete_;
}

CsvTable::CsvTable(Input& input, std::initializer_list<std::string_view> required) : input_{input} {
  std::string first_text;
  std::size_t first_line = 0;
  while (input.line() < most_title_lines) {
    const auto line = input.next_line();
    if (!line) break;
    if (line->find('\0') != std::string_view::npos) {
      input.refuse("the file is binary or UTF-16; a trace is CSV in UTF-8, plain or gzipped");
    }
    if (try_header(*line, required)) return;
    if (first_line == 0 && !line->empty()) {
      first_text = excerpt(*line);
      first_line = input.line();
    }
  }
  std::string names;
  for (const std::string_view name : required) names += text_of("{}{}", names.empty() ? "" : ",", name);
  if (first_line == 0) input.refuse_line(1, text_of("the file is empty; expected the header {}", names));
  input.refuse_line(first_line, text_of("expected a header with the columns {}, not {}", names, first_text));
}

bool CsvTable::try_header(std::string_view line, std::initializer_list<std::string_view> required) {
  for (const char separator : {',', ';', '\t', '|'}) {
    if (!row_.emplace(separator).add_line(line)) continue;
    header_.clear();
    for (const std::string& name : row_->fields) header_.push_back(lower_case(name));
    if (std::all_of(required.begin(), required.end(), [&](auto name) { return column(name).has_value(); })) {
      return true;
    }
  }
  return false;
}

std::optional<std::size_t> CsvTable::column(std::string_view name) const {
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
  std::size_t length = 0;
  while (!row_->add_line(*line)) {
    length += line->size() + 1;
    line = input_.next_line();
    if (!line || length > Input::longest_line) input_.refuse_line(first_line, "a quote is never closed");
  }
  return true;
}

bool CsvTable::next_row() {
  while (read_row()) {
    // A separator inside a number, as in 1,024, would otherwise shift the fields unnoticed.
    if (!all_empty(row_->fields, header_.size())) {
      input_.refuse(text_of("the row has {} fields but the header {}", row_->fields.size(), header_.size()));
    }
    if (!all_empty(row_->fields, 0)) return true;
  }
  return false;
}

const std::string& CsvTable::field(std::size_t column) const {
  if (column >= row_->fields.size()) {
    input_.refuse(text_of("the row ends before its '{}' field", header_[column]));
  }
  return row_->fields[column];
}

}  // namespace forebay::cli
