#include "trace/csv_rows.hpp"

#include <new>
#include <utility>

#include "trace/limits.hpp"

namespace forebay::cli {
namespace {

/// A row's last line has a limit of its own, beside that of the lines before it.
constexpr std::size_t longest_row = 2 * limits::line_bytes;

std::size_t count_line_ends(std::string_view text) {
  // Few rows have any, and these searches are much quicker than the loop.
  if (text.find('\n') == std::string_view::npos && text.find('\r') == std::string_view::npos) return 0;
  std::size_t count = 0;
  char previous = '\0';
  for (const char letter : text) {
    if (letter == '\r' || (letter == '\n' && previous != '\r')) ++count;
    previous = letter;
  }
  return count;
}

}  // namespace

CsvRows::CsvRows(char separator) {
  csv_init(&parser_, CSV_REPALL_NL);
  // It would otherwise grow a long field's buffer by 128 bytes at a time.
  csv_set_blk_size(&parser_, 16 * 1024);
  configure(separator);
}

CsvRows::~CsvRows() {
  csv_free(&parser_);
}

void CsvRows::configure(char separator) {
  const bool splits = separator != whole_lines;
  csv_set_delim(&parser_, static_cast<unsigned char>(separator));
  csv_set_quote(&parser_, splits ? '"' : whole_lines);
  csv_set_space_func(&parser_, splits ? nullptr : +[](unsigned char) { return 0; });
}

void CsvRows::on_field(void* field, std::size_t length, void* self) {
  CsvRows& rows = *static_cast<CsvRows*>(self);
  rows.text_.append(static_cast<const char*>(field), length) += ',';
  rows.starts_.push_back(static_cast<std::uint32_t>(rows.text_.size()));
}

void CsvRows::on_row(int terminator, void* self) {
  CsvRows& rows = *static_cast<CsvRows*>(self);
  // An empty line comes with no field.
  if (rows.text_.empty() || rows.text_.back() != ',') on_field(&terminator, 0, self);
  rows.text_.back() = static_cast<char>(terminator);
  rows.row_ends_.push_back(static_cast<std::uint32_t>(rows.starts_.size() - 1));
}

void CsvRows::feed(std::string_view text) {
  if (csv_parse(&parser_, text.data(), text.size(), on_field, on_row, this) != text.size())
    throw std::bad_alloc{};
}

bool CsvRows::next() {
  while (rows_taken_ < row_ends_.size()) {
    begin_ = std::exchange(end_, row_ends_[rows_taken_++]);
    // libcsv reports the LF of CRLF as an empty row.
    const bool completes_crlf = after_cr_ && terminator() == '\n' && text_between(begin_, end_).empty();
    after_cr_ = terminator() == '\r';
    if (!completes_crlf) return true;
  }
  return false;
}

void CsvRows::feed_from(Input& input) {
  // Only the fields of an unfinished row are kept.
  const std::uint32_t taken = starts_[end_];
  text_.erase(0, taken);
  starts_.erase(starts_.begin(), starts_.begin() + static_cast<std::ptrdiff_t>(end_));
  for (std::uint32_t& start : starts_) start -= taken;
  row_ends_.clear();
  rows_taken_ = begin_ = end_ = 0;

  const std::string_view chunk = bytes_without_row_ > longest_row ? "" : input.next_text();
  finished_ = chunk.empty();
  if (!finished_) {
    feed(chunk);
    line_ended_ = chunk.ends_with('\n') || chunk.ends_with('\r');
    bytes_without_row_ = row_ends_.empty() ? bytes_without_row_ + chunk.size() : 0;
    return;
  }
  // After a line end, only an open quote leaves a row for `csv_fini`.
  after_cr_ = false;
  if (!line_ended_ || bytes_without_row_ > longest_row) feed("\n");
  csv_fini(&parser_, on_field, on_row, this);
}

bool CsvRows::read(Input& input) {
  while (!next()) {
    if (finished_) return false;
    feed_from(input);
  }
  std::string_view row = text_between(begin_, end_);
  if (has_open_quote()) row.remove_suffix(row.ends_with("\r\n") ? 2 : 1);
  first_line_ = input.line() + 1;
  input.point_at(first_line_ + count_line_ends(row));
  if (row.size() > limits::line_bytes || bytes_without_row_ > longest_row) {
    const std::size_t last_line = row.find_last_of("\r\n") + 1;
    if (last_line > limits::line_bytes) input.refuse_line(first_line_, "a quote is never closed");
    if (row.size() - last_line > limits::line_bytes || bytes_without_row_ > longest_row)
      input.refuse("the line is longer than 1 MiB; is this a trace?");
  }
  return true;
}

void CsvRows::split_at(char separator) {
  // Whole lines are kept as they came, and libcsv holds what follows the last one.
  std::string rest = text_.substr(starts_[end_]);
  const auto append = [](void* field, std::size_t length, void* text) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(field), length);
  };
  csv_fini(&parser_, append, nullptr, &rest);
  text_.resize(starts_[end_]);
  starts_.resize(end_ + 1);
  row_ends_.resize(rows_taken_);
  configure(separator);
  feed(rest);
}

}  // namespace forebay::cli
