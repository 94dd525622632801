#pragma once

#include <csv.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "trace/input.hpp"

namespace forebay::cli {

/// Text as libcsv splits it into rows and fields, a chunk at a time. LF, CR and CRLF each end a row.
class CsvRows {
 public:
  /// The separator that makes each line one field, with its quotes and spaces.
  static constexpr char whole_lines = '\0';

  explicit CsvRows(char separator = whole_lines);
  CsvRows(const CsvRows&) = delete;
  CsvRows& operator=(const CsvRows&) = delete;
  ~CsvRows();

  void feed(std::string_view text);
  /// Moves to the next row that has been fed to its end, if there is one.
  [[nodiscard]] bool next();
  /// The same, but feeds on `input`, and points it at the row's last line. Throws `BadInput`.
  [[nodiscard]] bool read(Input& input);
  /// After `whole_lines`, splits the rows that follow this one.
  void split_at(char separator);

  [[nodiscard]] std::size_t size() const { return end_ - begin_; }
  /// Valid until the next move, and empty beyond the last field.
  [[nodiscard]] std::string_view operator[](std::size_t index) const {
    return index < size() ? text_between(begin_ + index, begin_ + index + 1) : "";
  }
  [[nodiscard]] std::size_t first_line() const { return first_line_; }
  /// Only an input's last row can lack a line end, or have a quote that is never closed.
  [[nodiscard]] bool has_line_end() const { return !finished_ || line_ended_; }
  [[nodiscard]] bool has_open_quote() const { return terminator() == open_quote; }

 private:
  /// What `csv_fini` gives as the terminator.
  static constexpr char open_quote = static_cast<char>(-1);

  static void on_field(void* field, std::size_t length, void* self);
  static void on_row(int terminator, void* self);
  void configure(char separator);
  void feed_from(Input& input);
  [[nodiscard]] char terminator() const { return text_[starts_[end_] - 1]; }
  [[nodiscard]] std::string_view text_between(std::size_t begin, std::size_t end) const {
    return {text_.data() + starts_[begin], starts_[end] - starts_[begin] - 1};
  }

  csv_parser parser_{};
  std::string text_;                      ///< Each field, and then a comma or its row's terminator.
  std::vector<std::uint32_t> starts_{0};  ///< Where each field starts in `text_`, and where the next will.
  std::vector<std::uint32_t> row_ends_;   ///< Indices into `starts_`, as are `begin_` and `end_`.
  std::size_t rows_taken_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::size_t first_line_ = 0;
  std::size_t bytes_without_row_ = 0;
  bool after_cr_ = false;
  bool line_ended_ = true;
  bool finished_ = false;
};

}  // namespace forebay::cli
