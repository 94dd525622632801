#include "trace/row_evidence.hpp"

#include <algorithm>
#include <tuple>
#include <unordered_set>
#include <vector>

#include "trace/numbers.hpp"

namespace forebay::cli {
namespace {

/// Whether `value` only rises or only falls over the allocations and frees, and is not constant.
template <class Value>
bool runs_one_way(const RowTable& table, const Value& value) {
  const PackedRow* before = nullptr;
  bool rises = false;
  bool falls = false;
  for (const PackedRow& row : table.rows) {
    if (!row.allocates_or_frees()) continue;
    rises |= before != nullptr && value(*before) < value(row);
    falls |= before != nullptr && value(row) < value(*before);
    if (rises && falls) return false;
    before = &row;
  }
  return rises || falls;
}

/// The same test for a text column, whose values are numbered: whether equal values are adjacent.
template <class Number>
bool is_grouped_by(const RowTable& table, Number PackedRow::* column) {
  std::unordered_set<Number> seen;
  const PackedRow* before = nullptr;
  for (const PackedRow& row : table.rows) {
    if (!row.allocates_or_frees()) continue;
    if ((before == nullptr || before->*column != row.*column) && !seen.insert(row.*column).second)
      return false;
    before = &row;
  }
  return seen.size() > 1;
}

/// Whether the allocations' ids are serial numbers, each used once, that do not ascend.
bool serials_are_mixed(const RowTable& table) {
  std::vector<std::uint64_t> serials;
  for (const PackedRow& row : table.rows) {
    if (row.op != RowOp::allocate) continue;
    const auto serial = parse_integer<std::uint64_t>(table.id(row).name);
    if (!serial) return false;
    serials.push_back(*serial);
  }
  if (std::is_sorted(serials.begin(), serials.end())) return false;
  std::sort(serials.begin(), serials.end());
  // Addresses in decimal are numbers too, but lie far apart.
  return std::adjacent_find(serials.begin(), serials.end()) == serials.end() &&
         (serials.back() - serials.front()) / 4 < serials.size();
}

/// A sort gathers the steps or, where they are numbered, puts each beside the rows of the block of its
/// number.
bool steps_stand_together(const RowTable& table) {
  constexpr std::size_t rows_of_one_number = 3;
  constexpr std::size_t small_part = 10;
  std::size_t steps = 0;
  std::size_t first = 0;
  std::size_t span = 0;
  for (std::size_t i = 0; i < table.rows.size(); ++i) {
    if (table.rows[i].op != RowOp::step) continue;
    if (steps++ == 0) first = i;
    span = i + 1 - first;
  }
  const bool crowded = span <= rows_of_one_number * steps && span < table.rows.size() / small_part;
  return steps > 1 && (span == steps || crowded);
}

}  // namespace

std::string_view sorted_column(const RowTable& table) {
  const auto as_text = [&](const PackedRow& row) {
    return std::pair{table.id(row).address, table.id(row).name};
  };
  const auto as_number = [&](const PackedRow& row) {
    return std::pair{table.id(row).name.size(), as_text(row)};
  };
  if (runs_one_way(table, [](const PackedRow& row) { return row.bytes; })) return "size";
  if (runs_one_way(table, as_text) || runs_one_way(table, as_number)) return "block";
  if (is_grouped_by(table, &PackedRow::op)) return "action";
  if (is_grouped_by(table, &PackedRow::thread)) return "thread";
  if (is_grouped_by(table, &PackedRow::stream)) return "stream";
  if (is_grouped_by(table, &PackedRow::pool)) return "pool";
  return is_grouped_by(table, &PackedRow::label) ? "label" : "";
}

std::size_t count_contradictions(const RowTable& table, std::span<const PackedRow> rows) {
  // `early` is freed or used with no allocation so far, as a block older than the recording may be.
  enum class State : std::uint8_t { unseen, early, live, freed };
  ByBlock<State> states;
  std::size_t count = 0;
  for (const PackedRow& row : rows) {
    if (!row.names_block()) continue;
    State& state = states[table.key(row)];
    if (row.op == RowOp::allocate || row.op == RowOp::hold) {
      count += state == State::live || state == State::early ? 1 : 0;
      state = State::live;
    } else if (state == State::unseen) {
      state = State::early;
    } else if (state != State::live) {
      ++count;
    } else if (row.op == RowOp::free) {
      state = State::freed;
    }
  }
  return count;
}

bool looks_moved(const RowTable& table) {
  // With fewer frees, rows are too often in some column's order by chance. With none, the order cannot change
  // the peak.
  constexpr std::size_t min_frees = 4;
  const auto frees = static_cast<std::size_t>(std::count_if(
      table.rows.begin(), table.rows.end(), [](const PackedRow& row) { return row.op == RowOp::free; }));
  if (frees < min_frees || table.rows.size() < 2 * min_frees) return false;
  const std::string_view column = sorted_column(table);
  const auto contradictions = [&] { return count_contradictions(table, table.rows); };
  const bool sorted = column == "size" || column == "block" || column == "action";
  if (sorted && (steps_stand_together(table) || contradictions() > 1)) return true;
  // A shuffle puts half of the frees before their allocations.
  return serials_are_mixed(table) && (column == "size" || contradictions() > frees / 4);
}

bool may_be_sorted(const RowTable& table, std::string_view column) {
  // `convert` declares a pool first. A spreadsheet's sort by one of these would have moved that row, or put
  // frees first.
  const bool moves_pools = column == "block" || column == "action" || column == "label";
  if (moves_pools && table.rows.front().op == RowOp::pool && count_contradictions(table, table.rows) == 0)
    return false;
  // Two blocks are nearly always in some column's order.
  constexpr std::ptrdiff_t min_blocks = 3;
  const auto count = [&](RowOp op) {
    return std::count_if(table.rows.begin(), table.rows.end(),
                         [&](const PackedRow& row) { return row.op == op; });
  };
  return count(RowOp::allocate) >= min_blocks && (count(RowOp::step) < 2 || steps_stand_together(table));
}

}  // namespace forebay::cli
