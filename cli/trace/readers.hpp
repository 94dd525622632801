#pragma once

#include "trace/csv_table.hpp"
#include "trace/input.hpp"
#include "trace/trace.hpp"

// One reader for each format. Each gives a trace of all the file's sources, and throws `BadInput`.
namespace forebay::cli {

[[nodiscard]] Trace read_own_trace(CsvTable& table);
[[nodiscard]] Trace read_rmm_log(CsvTable& table);
[[nodiscard]] Trace read_lifetimes(CsvTable& table);
[[nodiscard]] Trace read_snapshot(Input& input);
[[nodiscard]] Trace read_profile(Input& input);
[[nodiscard]] Trace read_umpire_log(Input& input);
/// Reads nothing unless `head`, the first bytes of the input, shows that it is a .mem_events file.
[[nodiscard]] std::optional<Trace> read_if_kokkos_events(Input& input, std::string_view head);

}  // namespace forebay::cli
