#pragma once

#include <span>
#include <string_view>

#include "trace/row_table.hpp"

// Evidence other than times that a log's rows were reordered.
namespace forebay::cli {

/// The column by which the allocations and frees are sorted, such as "size"; empty if there is none. A short
/// log may be so by chance.
[[nodiscard]] std::string_view sorted_column(const RowTable& table);

/// How often `rows`, in this order, allocate or free a block twice, or free it before they allocate it.
[[nodiscard]] std::size_t count_contradictions(const RowTable& table, std::span<const PackedRow> rows);

/// For a log with no times: whether its rows are in an order that no program would have written.
[[nodiscard]] bool looks_moved(const RowTable& table);

/// For a log with no times that has a `sorted_column`: whether a sort is plausible, given chance and the
/// log's other rows.
[[nodiscard]] bool may_be_sorted(const RowTable& table, std::string_view column);

}  // namespace forebay::cli
