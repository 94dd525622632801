#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/summary.hpp"

// The figures in plain words. The text, the JSON and the page all show these same sentences.
namespace forebay::cli {

struct Finding {
  /// For programs: failure, limit, roles, peak, spill, sleep, unseen, modules, holders, waste, fit, growth,
  /// steady, workers, advice, balance.
  std::string kind;
  std::string topic;
  std::string headline{};
  std::vector<std::string> details{};  ///< Whole sentences.

  void write_fields(auto& json) const {
    json.field("kind", kind);
    json.field("topic", topic);
    json.field("headline", headline);
    json.field("details", details);
  }
};

/// One line on what the trace is.
[[nodiscard]] std::string describe(const Summary& summary);
[[nodiscard]] std::vector<Finding> findings_of(const Summary& summary);
[[nodiscard]] Finding failure_finding(const Summary& summary);
[[nodiscard]] Finding roles_finding(const Summary& summary);
[[nodiscard]] Finding modules_finding(const Summary& summary);
[[nodiscard]] Finding regions_finding(const Summary& summary);
[[nodiscard]] Finding workers_finding(const Summary& summary);
[[nodiscard]] std::string advice_of(const Summary& summary, const Saving& saving);
/// "60% optimizer state, 30% parameters".
[[nodiscard]] std::string roles_of(const ModuleTotal& module);
/// Whether the program fits in --limit. Empty without one, after a failure, or if the file cannot tell.
[[nodiscard]] std::optional<bool> fits_limit(const Summary& summary);
/// What to change, the most pressing first.
[[nodiscard]] std::vector<std::string> advice_on(const Summary& summary);
/// How several ranks differ.
[[nodiscard]] std::vector<Finding> compare_traces(const std::vector<Summary>& summaries);

/// "2 s into the recording, at event 5 of 9".
[[nodiscard]] std::string when(const Summary& summary, const Moment& moment);
/// A size that can be typed as a limit, since it is not rounded.
[[nodiscard]] std::string exact_size(std::uint64_t bytes);
/// A group as a sentence names it: a label is in quotes.
[[nodiscard]] std::string mention(const GroupName& name);
/// "4 MiB a step", or "4 MiB" without steps.
[[nodiscard]] std::string rate_of(const Growth& growth);
/// "12 blocks of 4 MiB", or "40 blocks, among them 12 of 4 MiB".
[[nodiscard]] std::string sizes_of(const Holder& holder);

}  // namespace forebay::cli
