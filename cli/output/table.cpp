#include "output/table.hpp"

#include <algorithm>
#include <utility>

#include "output/format.hpp"

namespace forebay::cli {
namespace {

/// In terminal columns. fmt offers its measure only through padding, and no text is wider than its bytes.
std::size_t width_of(const std::string& text) {
  return 2 * text.size() - text_of("{:{}}", text, text.size()).size();
}

}  // namespace

Table::Table(std::string alignments, Row headings)
    : alignments_{std::move(alignments)}, rows_{std::move(headings)} {}

void Table::add(Row row) {
  rows_.push_back(std::move(row));
}

void Table::print() const {
  std::vector<std::size_t> widths(alignments_.size());
  for (const Row& row : rows_) {
    if (row.size() == 1) continue;
    for (std::size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths.at(i), width_of(row[i]));
  }
  for (const Row& row : rows_) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += alignments_[i] == '<' ? text_of("{:<{}}  ", row[i], widths[i])
                                    : text_of("{:>{}}  ", row[i], widths[i]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    say("{}\n", line);
  }
}

std::string format_time(std::optional<double> nanoseconds) {
  if (!nanoseconds) return "-";
  if (*nanoseconds < 1e3) return text_of("{:.1f} ns", *nanoseconds);
  if (*nanoseconds < 1e6) return text_of("{:.2f} us", *nanoseconds / 1e3);
  return text_of("{:.2f} ms", *nanoseconds / 1e6);
}

std::string format_ratio(std::optional<double> ratio, int decimals) {
  return ratio ? text_of("{:.{}f}", *ratio, decimals) : "-";
}

}  // namespace forebay::cli
