#include "report/elastic.hpp"

#include <forebay/size.hpp>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "output/format.hpp"
#include "output/words.hpp"
#include "report/findings.hpp"

namespace forebay::cli {
namespace {

constexpr std::size_t departures_to_describe = 4;

std::vector<Offloads> departures_of(const Trace& trace, ElasticEvent::Kind kind) {
  std::vector<std::uint64_t> step_ends;
  for (const Trace::Event& event : trace.events) {
    if (event.kind == Trace::Event::Kind::step) step_ends.push_back(event.time);
  }
  std::map<std::string_view, Offloads> by_name;
  for (const ElasticEvent& event : trace.elastic) {
    if (event.kind != kind) continue;
    Offloads& those = by_name.try_emplace(event.label, Offloads{showable(event.label, 100)}).first->second;
    those.largest_bytes = std::max(those.largest_bytes, event.bytes);
    const bool first = those.count++ == 0;
    if (trace.clock != Trace::Clock::nanoseconds) continue;
    those.last_ns = event.time;
    if (first) those.first_ns = event.time;
    if (first && !step_ends.empty())
      those.first_step =
          1 + (std::lower_bound(step_ends.begin(), step_ends.end(), event.time) - step_ends.begin());
  }
  std::vector<Offloads> all;
  all.reserve(by_name.size());
  for (auto& entry : by_name) all.push_back(std::move(entry.second));
  std::sort(all.begin(), all.end(), [](const auto& a, const auto& b) {
    return std::tie(b.largest_bytes, a.name) < std::tie(a.largest_bytes, b.name);
  });
  return all;
}

std::uint64_t total_count(const std::vector<Offloads>& all) {
  std::uint64_t count = 0;
  for (const Offloads& each : all) count += each.count;
  return count;
}

/// "\"logits\" spilled 3 times, with up to 2 GiB, from 2 s into the recording (step 5) to 9 s."
std::vector<std::string> sentences_on(const std::vector<Offloads>& all, std::string_view verb) {
  std::vector<std::string> sentences;
  for (std::size_t index = 0; index < std::min(all.size(), departures_to_describe); ++index) {
    const Offloads& each = all[index];
    const bool once = each.count == 1;
    std::string text =
        text_of("{} {} {}, with {}{}", each.name.empty() ? "Memory with no label" : '"' + each.name + '"',
                verb, once ? "once" : format_count(each.count) + " times", once ? "" : "up to ",
                format_size(each.largest_bytes));
    if (each.first_ns)
      text += text_of(", {}{} into the recording", once ? "" : "from ", format_duration(*each.first_ns));
    if (each.first_step) text += text_of(" (step {})", format_count(*each.first_step));
    if (each.last_ns && !once) text += " to " + format_duration(*each.last_ns);
    sentences.push_back(text + ".");
  }
  if (all.size() > departures_to_describe)
    sentences.push_back(
        text_of("So did {} more, which the JSON lists.", format_count(all.size() - departures_to_describe)));
  return sentences;
}

}  // namespace

ElasticSummary summarise_elastic(const Trace& trace) {
  if (trace.elastic.empty()) return {};
  ElasticSummary summary{departures_of(trace, ElasticEvent::Kind::spill),
                         departures_of(trace, ElasticEvent::Kind::sleep)};
  std::map<std::uint16_t, std::uint64_t> by_source;
  std::uint64_t spilled = 0;
  for (const ElasticEvent& event : trace.elastic) {
    if (event.kind != ElasticEvent::Kind::spilled) continue;
    spilled += event.bytes - std::exchange(by_source[event.source], event.bytes);
    summary.peak_spilled_bytes = std::max(summary.peak_spilled_bytes, spilled);
  }
  return summary;
}

void add_elastic_findings(const ElasticSummary& summary, std::vector<Finding>& findings) {
  if (!summary.spills.empty()) {
    findings.push_back(
        {"spill", "Spilled",
         text_of("{} spilled to the host, which held up to {}",
                 count_of(total_count(summary.spills), "block"),
                 format_size(std::max(summary.peak_spilled_bytes, summary.spills.front().largest_bytes))),
         sentences_on(summary.spills, "spilled")});
    findings.back().details.emplace_back("Spilled blocks count as live, but not as reserved.");
  }
  if (!summary.sleeps.empty()) {
    findings.push_back({"sleep", "Asleep", text_of("{} slept", count_of(summary.sleeps.size(), "group")),
                        sentences_on(summary.sleeps, "slept")});
    findings.back().details.emplace_back("Sleeping blocks count as live, but not as reserved.");
  }
}

}  // namespace forebay::cli
