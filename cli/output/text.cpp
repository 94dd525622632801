#include <forebay/size.hpp>
#include <forebay/version.hpp>

#include <algorithm>
#include <set>

#include "output/format.hpp"
#include "output/print.hpp"
#include "output/table.hpp"
#include "output/words.hpp"

namespace forebay::cli {
namespace {

std::string ability_list(const Abilities& abilities) {
  std::string list;
  for (const auto& [able, name] :
       {std::pair{abilities.virtual_memory, "virtual memory"},
        std::pair{abilities.host_accessible, "host access"}, std::pair{abilities.launch, "launch"},
        std::pair{abilities.graphs, "graphs"}}) {
    if (able) list += text_of("{}{}", list.empty() ? "" : ", ", name);
  }
  return list.empty() ? "-" : list;
}

void print_devices(const InfoReport& report) {
  Table table{"<>>><<", {"Device", "Memory", "Free", "Alignment", "Abilities", "Description"}};
  for (const auto& [device, memory, error] : report.devices) {
    table.add({device.name() + (device.name() == report.default_device ? " (default)" : ""),
               memory ? format_size(memory->total_bytes) : "-",
               memory ? format_size(memory->free_bytes) : "-", format_size(device.abilities().alignment),
               ability_list(device.abilities()),
               memory ? device.description() : text_of("{}: {}", device.description(), error)});
  }
  table.print();
}

void print_traces(const ReplayReport& report) {
  const bool fitted = report.traces.front().smallest_limit_bytes.has_value();
  Table::Row headings{"Trace", "Allocations", "Peak live", "Peak reserved", "Over live", "Time"};
  if (fitted) headings.insert(headings.end(), {"Smallest limit", "Over live"});
  Table table{"<>>>>>>>", headings};

  const auto add = [&](Table::Row row, const Score& score, const std::string& limit) {
    row.insert(row.end(), {format_ratio(score.reserved_over_live, 3), format_time(score.ns_per_allocation)});
    if (fitted) row.insert(row.end(), {limit, format_ratio(score.smallest_limit_over_live, 3)});
    table.add(row);
  };
  for (const TraceResult& trace : report.traces) {
    add({trace.name, format_count(trace.allocations), format_size(trace.peak_live_bytes),
         format_size(trace.peak_reserved_bytes)},
        trace.score, format_size(trace.smallest_limit_bytes.value_or(0)));
  }
  if (report.traces.size() > 1) add({"geometric mean", "", "", ""}, report.mean, "");
  table.print();
}

/// "0", or the mean and the most.
std::string warm_step_cell(const std::optional<DriverCost>& cost) {
  if (!cost) return "-";
  const std::uint64_t most = cost->max_warm_calls();
  if (most == 0 || cost->warm_calls.size() == 1) return format_count(most);
  return text_of("{:.1f}, at most {}", cost->mean_warm_calls(), format_count(most));
}

void print_driver_calls(const ReplayReport& report) {
  Table table{
      "<>>>>>>",
      {"Driver calls", "Cold", "Handles", "A warm step", "At 1.05 of live: cold", "Handles", "A warm step"}};
  for (const TraceResult& trace : report.traces) {
    const std::optional<DriverCost>& tight = trace.cost_near_limit;
    table.add({trace.name, format_count(trace.driver_calls), format_count(trace.handles_created),
               warm_step_cell(trace.cost), tight ? format_count(tight->cold_calls) : "no room",
               tight ? format_count(tight->handles) : "-", warm_step_cell(tight)});
  }
  say("\n");
  table.print();
}

void print_failed_requests(const TraceResult& trace) {
  const auto& [requests, served, limit] = trace.failed;
  if (requests == 0) return;
  say("\n{}: {} failed in the recording, and the table leaves {} out. Asked again, this pool {}.\n",
      trace.name, requests == 1 ? "a request" : text_of("{} requests", format_count(requests)),
      requests == 1 ? "it" : "them", served ? "has room" : "runs out of memory too");
  if (limit) say("The smallest limit that has room is {}.\n", format_size(*limit));
}

/// A row for each trace and a column for each allocator.
void print_comparison(const ReplayReport& report, const char* title, std::string (*cell)(const Score&)) {
  Table::Row headings{title, "forebay"};
  for (const PeerResult& peer : report.traces.front().peers) headings.push_back(peer.name);
  Table table{"<" + std::string(headings.size() - 1, '>'), headings};
  for (const TraceResult& trace : report.traces) {
    Table::Row row{trace.name, cell(trace.score)};
    for (const PeerResult& peer : trace.peers)
      row.push_back(peer.status == "ok" ? cell(peer.score) : peer.status);
    table.add(row);
  }
  if (report.traces.size() > 1) {
    Table::Row row{"geometric mean", cell(report.mean)};
    for (const Score& mean : report.peer_means) row.push_back(cell(mean));
    table.add(row);
  }
  say("\n");
  table.print();
}

void print_peers(const ReplayReport& report) {
  print_comparison(report, "Time (over forebay's)", [](const Score& score) -> std::string {
    if (!score.time_over_forebay) return "-";
    return text_of("{} ({:.2f})", format_time(score.ns_per_allocation), *score.time_over_forebay);
  });
  print_comparison(report, "Peak memory over live",
                   [](const Score& score) { return format_ratio(score.reserved_over_live, 3); });
  std::set<std::string> absences;
  for (const TraceResult& trace : report.traces) {
    for (const PeerResult& peer : trace.peers) {
      if (peer.status != "ok") absences.insert(text_of("{} {}: {}\n", peer.name, peer.status, peer.reason));
    }
  }
  if (!absences.empty()) say("\n");
  for (const std::string& absence : absences) say("{}", absence);
}

Table::Row figure_cells(const std::string& name, const std::string& workload, const Figure& figure) {
  const auto time = [](std::optional<double> ns) { return ns ? format_time(ns) : ""; };
  return {name, workload, time(figure.forebay_ns), time(figure.rival_ns), format_ratio(figure.value, 3)};
}

void add_row(Table& table, const BenchRow& row) {
  Table::Row cells = figure_cells("  " + row.name, row.workload, row.figure);
  cells.insert(cells.end(), {format_ratio(row.target, 3), row.status, row.figure.note});
  table.add(cells);
  for (const Figure& part : row.figure.parts) {
    cells = figure_cells("", "  " + part.name, part);
    cells.insert(cells.end(), {"", "", part.note});
    table.add(cells);
  }
}

template <class AddRow>
void print_by_measure(Table table, const std::vector<BenchRow>& rows, const AddRow& add) {
  std::string measure;
  for (const BenchRow& row : rows) {
    if (row.measure != measure) table.add({"\n" + row.measure});
    measure = row.measure;
    add(table, row);
  }
  table.print();
}

}  // namespace

void print_text(const InfoReport& report) {
  say("Forebay {}\n\n", version());
  print_devices(report);
  Table table{"<<><", {"Back end", "State", "Devices", ""}};
  for (const BackendStatus& backend : report.backends) {
    std::string state = state_name(backend.state);
    std::replace(state.begin(), state.end(), '_', ' ');
    table.add({backend.name, state, format_count(backend.devices), backend.reason});
  }
  say("\n");
  table.print();
  if (report.default_device.empty()) say("\nThe device that FOREBAY_OPTIONS names is unavailable.\n");
}

void print_text(const ReplayReport& report) {
  say("On {}. Time is for one allocation and its free, with the pool warm.\n\n", report.device);
  print_traces(report);
  print_driver_calls(report);
  for (const TraceResult& trace : report.traces) print_failed_requests(trace);
  if (!report.peer_means.empty()) print_peers(report);
  if (report.verified) say("\nVerified: every block kept its stamps until its free.\n");
}

void print_text(const BenchReport& report) {
  say("On {}. Times are medians for one allocation and its free, or one lookup.\n", report.device);
  if (!report.without_tcmalloc.empty()) {
    say("There are no ratios to tcmalloc, which is {}\n", report.without_tcmalloc);
  }
  say("\n");
  print_by_measure({"<<>>>><<", {"Row", "Workload", "Forebay", "Rival", "Figure", "Target", "Result"}},
                   report.rows, add_row);
  const auto met =
      std::count_if(report.rows.begin(), report.rows.end(), [](auto& row) { return row.status == "met"; });
  say("\n{} of {} targets met.\n", met, report.rows.size());
}

void print_text(const std::vector<BenchRow>& unmeasured) {
  print_by_measure({"<<>", {"Row", "Workload", "Target"}}, unmeasured, [](Table& table, const BenchRow& row) {
    table.add({"  " + row.name, row.workload, format_ratio(row.target, 3)});
  });
}

}  // namespace forebay::cli
