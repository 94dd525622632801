#pragma once

#include <string>
#include <vector>

#include "report/summary.hpp"

// The figures in plain words. The text, the JSON and the page all show these same sentences.
namespace forebay::cli {

struct Finding {
  std::string kind;  ///< For programs: failure, peak, holders, waste, fit, growth, steady, advice, balance.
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
/// What to change, the most pressing first.
[[nodiscard]] std::vector<std::string> advice_on(const Summary& summary);
/// How several ranks differ.
[[nodiscard]] std::vector<Finding> compare_traces(const std::vector<Summary>& summaries);

/// A group as a sentence names it: a label is in quotes.
[[nodiscard]] std::string mention(const GroupName& name);
/// "4 MiB a step", or "4 MiB" without steps.
[[nodiscard]] std::string rate_of(const Growth& growth);
/// "12 blocks of 4 MiB", or "40 blocks, among them 12 of 4 MiB".
[[nodiscard]] std::string sizes_of(const Holder& holder);

}  // namespace forebay::cli
