#include "trace/row_order.hpp"

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>

#include "output/format.hpp"
#include "trace/row_evidence.hpp"
#include "trace/tied_rows.hpp"

namespace forebay::cli {
namespace {

/// Threads read the clock before they take the writer's lock, and may be descheduled in between.
constexpr std::uint64_t longest_wait_to_write = second_ns / 10;

/// How the times run in the file's own order.
struct Course {
  bool timed = false;
  std::size_t first_step_back = 0;  ///< A line; 0 if the times never step back.
  std::size_t leaps_back = 0;       ///< Steps that are too long for a wait to write.
  bool back_in_a_thread = false;
  bool back_between_joins = false;
  bool long_gap = false;  ///< A gap of over half a day, which without dates could equally be a step back.
};

std::uint64_t distance(const PackedRow& earlier, const PackedRow& later) {
  return static_cast<std::uint64_t>(later.time) - static_cast<std::uint64_t>(earlier.time);
}

Course survey(const RowTable& table, const OrderHints& hints) {
  Course course;
  std::vector<std::int64_t> by_thread;
  const PackedRow* before = nullptr;
  for (const PackedRow& row : table.rows) {
    if (!row.timed) continue;
    if (row.thread >= by_thread.size()) by_thread.resize(row.thread + 1, INT64_MIN);
    course.back_in_a_thread |= row.time < std::exchange(by_thread[row.thread], row.time);
    if (before != nullptr && row.time < before->time) {
      if (course.first_step_back == 0) course.first_step_back = row.line;
      course.leaps_back += distance(row, *before) > longest_wait_to_write ? 1 : 0;
      const auto join = std::upper_bound(hints.joins.begin(), hints.joins.end(), before->line);
      course.back_between_joins |= join == hints.joins.end() || *join > row.line;
    }
    course.long_gap |= hints.dateless && before != nullptr && row.time - before->time > day_ns / 2;
    before = &row;
  }
  course.timed = before != nullptr;
  return course;
}

void sort_by_time(Sequence<PackedRow>& rows) {
  std::sort(rows.begin(), rows.end(), [](const PackedRow& a, const PackedRow& b) {
    return std::tie(a.time, a.line) < std::tie(b.time, b.line);
  });
}

/// Sorts times of day from the end of the one gap of half a day or more. Returns false if there is none.
bool sort_around_midnight(Sequence<PackedRow>& rows) {
  for (PackedRow& row : rows) row.time %= day_ns;
  sort_by_time(rows);
  if (rows.back().time - rows.front().time <= day_ns / 2) return true;
  auto* const last = std::adjacent_find(rows.begin(), rows.end(), [](const PackedRow& a, const PackedRow& b) {
    return b.time - a.time >= day_ns / 2;
  });
  if (last == rows.end()) return false;
  std::for_each(rows.begin(), last + 1, [](PackedRow& row) { row.time += day_ns; });
  std::rotate(rows.begin(), last + 1, rows.end());
  return true;
}

class RowSorter {
 public:
  RowSorter(RowTable& table, const OrderHints& hints, const Input& input, TraceBuilder& builder)
      : table_{table}, hints_{hints}, input_{input}, builder_{builder}, course_{survey(table, hints)} {}

  void run() {
    if (!course_.timed) return check_untimed();
    const bool displaced = hints_.displaced_line != 0;
    if (course_.first_step_back == 0 && !course_.long_gap && !displaced) return;
    column_ = sorted_column(table_);
    const std::size_t before = count_contradictions(table_, table_.rows);
    const bool as_written = may_be_as_written();
    if (as_written && before == 0) return;

    Sequence<PackedRow> sorted = table_.rows;
    const std::string obstacle = sort(sorted);
    const std::size_t after = count_contradictions(table_, sorted);
    if (as_written && (after >= before || !obstacle.empty())) return;
    // A change of summer time sets a clock back twice at most; a sort by another column does so all along.
    if (after > before && column_.empty() && course_.leaps_back <= 2 && !displaced) {
      return builder_.warn(
          text_of("The time steps back on line {}, but blocks pair with their frees only in the file's own "
                  "order, as when a clock is set back. That order is used.",
                  course_.first_step_back));
    }
    if (!obstacle.empty()) refuse(obstacle);
    if (after > before) refuse("in time order their allocations and frees do not pair");
    table_.rows = std::move(sorted);
    builder_.notice(text_of("The rows are {}, so they were put back in time order.", order()));
  }

 private:
  void check_untimed() {
    const bool frees = std::any_of(table_.rows.begin(), table_.rows.end(),
                                   [](const PackedRow& row) { return row.op == RowOp::free; });
    const bool displaced = frees && hints_.displaced_line != 0;
    column_ = sorted_column(table_);
    if (displaced || looks_moved(table_)) refuse("they have no exact times to put them back by");
    if (frees && !column_.empty() && may_be_sorted(table_, column_)) builder_.doubt_order(column_);
  }

  /// Whether something other than a sort explains the times: threads, joined files, or a long pause.
  [[nodiscard]] bool may_be_as_written() const {
    if (hints_.displaced_line != 0) return false;
    if (course_.first_step_back == 0) {
      const bool spans_days = hints_.dateless && table_.rows.back().time - table_.rows.front().time > day_ns;
      return column_.empty() || !spans_days;
    }
    const bool only_threads = !course_.back_in_a_thread && course_.leaps_back == 0 && column_.empty();
    return only_threads || !course_.back_between_joins;
  }

  /// Returns why the times do not decide the order; nothing if they do.
  [[nodiscard]] std::string sort(Sequence<PackedRow>& rows) const {
    std::string obstacle;
    std::int64_t time = INT64_MIN;
    for (PackedRow& row : rows) {
      if (row.timed) time = row.time;
      if (row.timed) continue;
      row.time = row.op <= RowOp::hold ? INT64_MIN : time;
      if (row.op > RowOp::hold && obstacle.empty()) obstacle = text_of("line {} has no time", row.line);
    }
    if (!hints_.dateless) {
      sort_by_time(rows);
    } else if (!sort_around_midnight(rows)) {
      obstacle = "their times have no dates and span more than 12 hours";
    }
    const std::size_t tied_line = arrange_ties(table_, rows);
    if (tied_line == 0 || !obstacle.empty()) return obstacle;
    return text_of("line {} shares its time with other rows, whose order changes the result", tied_line);
  }

  [[nodiscard]] std::string order() const {
    return column_.empty() ? "out of time order" : text_of("sorted by {}, not in time order", column_);
  }

  [[noreturn]] void refuse(std::string_view obstacle) const {
    input_.refuse_line(
        course_.first_step_back != 0 ? course_.first_step_back : hints_.displaced_line,
        text_of("the rows are {}, and {}; use the file as it was recorded", order(), obstacle));
  }

  RowTable& table_;
  const OrderHints& hints_;
  const Input& input_;
  TraceBuilder& builder_;
  const Course course_;
  std::string_view column_;
};

}  // namespace

void put_in_time_order(RowTable& table, const OrderHints& hints, const Input& input, TraceBuilder& builder) {
  RowSorter{table, hints, input, builder}.run();
}

}  // namespace forebay::cli
