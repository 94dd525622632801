#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../../src/base/strings.hpp"
#include "trace/csv_rows.hpp"

namespace forebay::cli {

class TraceBuilder;

/// The rows under a header, whatever its separator, letter case and order, and whatever title lies above it.
class CsvTable {
 public:
  /// The columns that a format needs, in lower case.
  using Layout = std::vector<std::string_view>;
  using Column = std::optional<std::size_t>;

  /// Reads up to the first line that names all the columns of a layout. Throws `BadInput` if none does.
  CsvTable(Input& input, const std::vector<Layout>& layouts);

  [[nodiscard]] std::size_t layout() const { return layout_; }
  [[nodiscard]] Column column(std::string_view name) const;

  /// Moves to the next row that is not empty, if there is one. A last row that is plainly cut short is left
  /// out. Throws `BadInput` for a malformed row.
  [[nodiscard]] bool next_row();
  /// Warns if the file was, or may have been, cut short.
  void report_end(TraceBuilder& builder) const;

  /// Empty if the table or the row lacks the column.
  [[nodiscard]] std::string_view field(Column column) const { return column ? rows_[*column] : ""; }
  /// Whether the file ends with this field, so that some of it may be missing.
  [[nodiscard]] bool may_be_cut(Column column) const { return !line_ended_ && column == rows_.size() - 1; }
  /// A number of bytes. Throws `BadInput`.
  [[nodiscard]] std::uint64_t bytes(Column column) const;
  /// Throws `BadInput` with the column's name, the field and `fault`.
  [[noreturn]] void refuse(Column column, std::string_view fault) const;

  [[nodiscard]] Input& input() const { return input_; }
  /// The lines so far at which the header came again.
  [[nodiscard]] const std::vector<std::size_t>& joins() const { return joins_; }

 private:
  bool try_header(std::string_view line, const std::vector<Layout>& layouts);
  bool read_row();
  [[nodiscard]] bool is_empty_from(std::size_t first) const;
  [[nodiscard]] bool is_decoration() const;
  [[nodiscard]] bool is_header() const;

  Input& input_;
  CsvRows rows_;
  std::vector<std::string> header_;
  std::vector<std::size_t> joins_;
  std::size_t layout_ = 0;
  bool line_ended_ = true;
  bool row_dropped_ = false;
};

using detail::lower_case;

/// `word` is in lower case.
[[nodiscard]] bool is_word(std::string_view text, std::string_view word);

}  // namespace forebay::cli
