#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trace/trace.hpp"

// What spilled to the host, and what slept.
namespace forebay::cli {

struct Finding;

/// The spills of one label, or the sleeps of one group.
struct Offloads {
  std::string name;
  std::uint64_t count{};
  std::uint64_t largest_bytes{};
  /// When the first and the last were; empty where the file has no times.
  std::optional<std::uint64_t> first_ns{};
  std::optional<std::uint64_t> last_ns{};
  std::optional<std::uint64_t> first_step{};

  void write_fields(auto& json) const {
    json.field("name", name);
    json.field("count", count);
    json.field("largest_bytes", largest_bytes);
    json.field("first_ns", first_ns);
    json.field("last_ns", last_ns);
    json.field("first_step", first_step);
  }
};

/// Each list has the largest first.
struct ElasticSummary {
  std::vector<Offloads> spills;
  std::vector<Offloads> sleeps;
  std::uint64_t peak_spilled_bytes{};
};

[[nodiscard]] ElasticSummary summarise_elastic(const Trace& trace);
void add_elastic_findings(const ElasticSummary& summary, std::vector<Finding>& findings);

inline constexpr const char* sleep_is_not_replayed =
    "A replay keeps sleeping blocks on the device, so the program may need less than it shows.";

}  // namespace forebay::cli
