#include <forebay/size.hpp>

#include <algorithm>

#include "output/format.hpp"
#include "output/words.hpp"
#include "report/findings.hpp"

namespace forebay::cli {
namespace {

using Summaries = std::vector<Summary>;

std::string some_of(std::vector<std::string> names) {
  constexpr std::size_t most = 4;
  if (const std::size_t count = names.size(); count > most) {
    names.resize(most - 1);
    names.push_back(count_of(count - names.size(), "other"));
  }
  return listed(names);
}

/// The group of which `high` holds the most beyond `low`, among those whose bytes are known in both.
std::optional<Holder> greatest_excess(const Moment& high, const Moment& low) {
  std::uint64_t unnamed = low.live_bytes;
  for (const Holder& holder : low.holders) unnamed -= holder.bytes;
  std::optional<Holder> excess;
  for (Holder holder : high.holders) {
    const auto same = std::find_if(low.holders.begin(), low.holders.end(),
                                   [&](const Holder& other) { return other.name.text == holder.name.text; });
    const std::uint64_t other = same != low.holders.end() ? same->bytes : unnamed;
    holder.bytes -= std::min(holder.bytes, other);
    if (holder.bytes > (excess ? excess->bytes : 0)) excess = holder;
  }
  return excess;
}

Finding balance_finding(const Summaries& summaries) {
  const auto lower = [](const Summary& a, const Summary& b) { return a.peak.live_bytes < b.peak.live_bytes; };
  const Summary& low = *std::min_element(summaries.begin(), summaries.end(), lower);
  const Summary& high = *std::max_element(summaries.begin(), summaries.end(), lower);
  const std::string highest = format_size(high.peak.live_bytes);
  const std::uint64_t difference = high.peak.live_bytes - low.peak.live_bytes;
  if (difference == 0) return {"balance", "Across the traces", "Every trace has the same peak, " + highest};

  Finding finding{"balance",
                  "Across the traces",
                  text_of("{} has the highest peak, {}", high.name, highest),
                  {text_of("That is {} more than the lowest, {} in {}.", format_size(difference),
                           format_size(low.peak.live_bytes), low.name)}};
  if (const std::optional<Holder> excess = greatest_excess(high.peak, low.peak)) {
    finding.details.push_back(
        text_of("They differ most in {}, by {}.", mention(excess->name), format_size(excess->bytes)));
  }
  return finding;
}

/// The traces that have a finding of this kind, and what it is in the first few.
Finding shared_finding(const Summaries& summaries, std::string_view kind) {
  constexpr std::size_t max_details = 2;
  Finding shared;
  std::vector<std::string> names;
  for (const Summary& summary : summaries) {
    for (const Finding& finding : findings_of(summary)) {
      if (finding.kind != kind) continue;
      shared.kind = finding.kind;
      shared.topic = finding.topic;
      names.push_back(summary.name);
      if (names.size() <= max_details)
        shared.details.push_back(text_of("{}: {}.", summary.name, finding.headline));
    }
  }
  if (names.size() == 1) shared.details.front().erase(0, names.front().size() + 2);
  shared.headline = some_of(names);
  return shared;
}

}  // namespace

std::vector<Finding> compare_traces(const Summaries& summaries) {
  std::vector<Finding> findings;
  if (summaries.size() < 2) return findings;
  if (Finding failed = shared_finding(summaries, "failure"); !failed.kind.empty()) {
    failed.headline += " ran out of memory";
    findings.push_back(failed);
  }
  findings.push_back(balance_finding(summaries));
  if (Finding growing = shared_finding(summaries, "growth"); !growing.kind.empty()) {
    growing.headline = "Memory rises in " + growing.headline;
    findings.push_back(growing);
  }
  return findings;
}

}  // namespace forebay::cli
