#pragma once

#include <csv.h>

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/input.hpp"

namespace forebay::cli {

/// Splits lines into the fields of a row.
class CsvRow {
 public:
  explicit CsvRow(char separator);
  CsvRow(const CsvRow&) = delete;
  CsvRow& operator=(const CsvRow&) = delete;
  ~CsvRow();

  /// Takes one line. Returns false if a quoted field goes on in the next.
  bool add_line(std::string_view line);

  std::vector<std::string> fields;

 private:
  csv_parser parser_{};
  bool complete_ = true;
};

/// The rows under a header, whatever its separator, letter case and order, and whatever title lies above it.
class CsvTable {
 public:
  /// Reads up to the first line that names all of `required`, in lower case. Throws `BadInput` if none does.
  CsvTable(Input& input, std::initializer_list<std::string_view> required);

  [[nodiscard]] std::optional<std::size_t> column(std::string_view name) const;

  /// Moves to the next row that is not empty, if there is one. Throws `BadInput` for a malformed row.
  [[nodiscard]] bool next_row();
  [[nodiscard]] const std::string& field(std::size_t column) const;

 private:
  bool try_header(std::string_view line, std::initializer_list<std::string_view> required);
  bool read_row();

  Input& input_;
  std::optional<CsvRow> row_;
  std::vector<std::string> header_;
};

[[nodiscard]] std::string lower_case(std::string text);

}  // namespace forebay::cli
