#pragma once

#include <optional>
#include <string>
#include <vector>

namespace forebay::cli {

/// Text in aligned columns, under a heading row.
class Table {
 public:
  using Row = std::vector<std::string>;

  /// `alignments` has '<' (left) or '>' (right) for each column.
  Table(std::string alignments, Row headings);

  /// A row may be shorter than the headings. One of a single cell is a title, and does not widen its column.
  void add(Row row);
  void print() const;

 private:
  std::string alignments_;
  std::vector<Row> rows_;
};

/// "41.2 ns", "3.10 us", "12.5 ms"; "-" for nothing.
[[nodiscard]] std::string format_time(std::optional<double> nanoseconds);
/// With a fixed number of decimals; "-" for nothing.
[[nodiscard]] std::string format_ratio(std::optional<double> ratio, int decimals);

}  // namespace forebay::cli
