#include "output/table.hpp"

#include <algorithm>
#include <utility>

#include "output/format.hpp"

namespace forebay::cli {
namespace {

std::size_t width_of(const std::string& utf8) {
  return std::count_if(utf8.begin(), utf8.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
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
      const std::string padding(widths[i] - std::min(widths[i], width_of(row[i])), ' ');
      line += alignments_[i] == '<' ? row[i] + padding : padding + row[i];
      line += "  ";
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
