// All JSON is written here, since the library is slow to compile.
#include <forebay/version.hpp>
#include <nlohmann/json.hpp>

#include <cstdio>

#include "output/print.hpp"

namespace forebay::cli {
namespace {

using Json = nlohmann::ordered_json;

void print(const Json& json) {
  // A file's name need not be UTF-8.
  std::puts(json.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
}

Json or_null(std::optional<double> value) {
  return value ? Json(*value) : Json();
}

template <class Item>
Json array_of(const std::vector<Item>& items, Json (*convert)(const Item&)) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(convert(item));
  return array;
}

Json device_json(const DeviceInfo& info) {
  const Abilities abilities = info.device.abilities();
  Json json{{"name", info.device.name()},
            {"description", info.device.description()},
            {"total_bytes", info.memory ? Json(info.memory->total_bytes) : Json()},
            {"free_bytes", info.memory ? Json(info.memory->free_bytes) : Json()},
            {"alignment", abilities.alignment},
            {"largest_allocation_bytes", abilities.largest_allocation},
            {"virtual_memory", abilities.virtual_memory},
            {"host_accessible", abilities.host_accessible},
            {"launch", abilities.launch},
            {"graphs", abilities.graphs}};
  if (!info.memory) json["error"] = info.error;
  return json;
}

Json backend_json(const BackendStatus& backend) {
  return {{"name", backend.name},
          {"state", state_name(backend.state)},
          {"devices", backend.devices},
          {"reason", backend.reason}};
}

Json score_json(const Score& score) {
  Json json{{"ns_per_allocation", or_null(score.ns_per_allocation)},
            {"reserved_over_live", or_null(score.reserved_over_live)}};
  if (score.smallest_limit_over_live) json["smallest_limit_over_live"] = *score.smallest_limit_over_live;
  return json;
}

Json peer_score_json(const std::string& name, const Score& score) {
  Json json{{"name", name}, {"time_over_forebay", or_null(score.time_over_forebay)}};
  json.update(score_json(score));
  return json;
}

Json peer_json(const PeerResult& peer) {
  if (peer.status != "ok") return {{"name", peer.name}, {"status", peer.status}, {"reason", peer.reason}};
  Json json{{"name", peer.name}, {"status", peer.status}, {"peak_reserved_bytes", peer.peak_reserved_bytes}};
  json.update(peer_score_json(peer.name, peer.score));
  return json;
}

Json trace_json(const TraceResult& trace) {
  Json json{{"file", trace.file},
            {"format", trace.format},
            {"sources", trace.sources},
            {"allocations", trace.allocations},
            {"held_blocks", trace.held_blocks},
            {"held_bytes", trace.held_bytes},
            {"streams", trace.streams},
            {"peak_live_bytes", trace.peak_live_bytes},
            {"peak_reserved_bytes", trace.peak_reserved_bytes},
            {"driver_calls", trace.driver_calls},
            {"first_run_ns_per_allocation", trace.first_run_ns_per_allocation}};
  json.update(score_json(trace.score));
  if (trace.smallest_limit_bytes) json["smallest_limit_bytes"] = *trace.smallest_limit_bytes;
  json["failed_requests"] = trace.failed.requests;
  if (trace.failed.requests > 0) json["failed_requests_served"] = trace.failed.served;
  if (trace.failed.smallest_limit_bytes)
    json["smallest_limit_with_failed_bytes"] = *trace.failed.smallest_limit_bytes;
  json["notices"] = trace.notices;
  json["warnings"] = trace.warnings;
  if (!trace.peers.empty()) json["peers"] = array_of(trace.peers, peer_json);
  return json;
}

Json mean_json(const ReplayReport& report) {
  Json json = score_json(report.mean);
  for (std::size_t i = 0; i < report.peer_means.size(); ++i) {
    json["peers"].push_back(peer_score_json(report.traces.front().peers[i].name, report.peer_means[i]));
  }
  return json;
}

Json figure_json(const Figure& figure) {
  Json json;
  if (!figure.name.empty()) json["name"] = figure.name;
  json["figure"] = or_null(figure.value);
  if (figure.forebay_ns) json["forebay_ns"] = *figure.forebay_ns;
  if (figure.rival_ns) json["rival_ns"] = *figure.rival_ns;
  if (!figure.note.empty()) json["note"] = figure.note;
  if (!figure.parts.empty()) json["traces"] = array_of(figure.parts, figure_json);
  return json;
}

Json row_json(const BenchRow& row) {
  Json json{{"name", row.name}, {"measure", row.measure}, {"workload", row.workload}, {"target", row.target}};
  if (row.status.empty()) return json;
  json["status"] = row.status;
  json.update(figure_json(row.figure));
  return json;
}

}  // namespace

void print_json(const InfoReport& report) {
  print({{"version", version()},
         {"default_device", report.default_device.empty() ? Json() : Json(report.default_device)},
         {"devices", array_of(report.devices, device_json)},
         {"backends", array_of(report.backends, backend_json)}});
}

void print_json(const ReplayReport& report) {
  Json json{{"device", report.device}, {"verified", report.verified}};
  if (report.traces.size() == 1) {
    json.update(trace_json(report.traces.front()));
  } else {
    json["traces"] = array_of(report.traces, trace_json);
    json["geometric_mean"] = mean_json(report);
  }
  print(json);
}

void print_json(const BenchReport& report) {
  print({{"device", report.device},
         {"tcmalloc", report.without_tcmalloc.empty() ? "present" : report.without_tcmalloc},
         {"rows", array_of(report.rows, row_json)}});
}

void print_json(const std::vector<BenchRow>& unmeasured) {
  Json json;
  json["rows"] = array_of(unmeasured, row_json);
  print(json);
}

}  // namespace forebay::cli
