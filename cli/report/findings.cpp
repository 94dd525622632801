#include "report/findings.hpp"

#include <forebay/size.hpp>

#include <algorithm>
#include <cctype>

#include "output/format.hpp"
#include "output/words.hpp"

namespace forebay::cli {
namespace {

constexpr std::size_t groups_in_a_finding = 3;
constexpr std::uint64_t notable_unseen_share = 20;
constexpr std::uint64_t smallest_pool = 2 << 20;

std::string allocator_of(const Summary& summary) {
  return summary.allocator.empty() ? "The allocator" : summary.allocator;
}

Finding peak_finding(const Summary& summary) {
  const Moment& peak = summary.peak;
  const std::string live = format_size(peak.live_bytes);
  const std::string blocks = count_of(peak.live_blocks, "block");
  if (!summary.has_history) {
    return {"peak",
            "Live memory",
            text_of("{} is live, in {}", live, blocks),
            {"The file has no history, so it cannot tell of an earlier peak or of growth."}};
  }
  const bool whole = summary.doubts.peak.empty();
  Finding finding{"peak",
                  "Peak",
                  text_of("{} was live at the {}peak", live, whole ? "" : "recorded "),
                  {text_of("It came {}.", when(summary, peak))}};
  const std::string after = format_size(summary.end_live_bytes);
  if (summary.held_bytes != 0) {
    finding.details.push_back(text_of("{} was live before the recording, and {} at its end.",
                                      format_size(summary.held_bytes), after));
  } else if (whole) {
    finding.details.push_back(
        text_of("At the end {} is live.", summary.end_live_bytes == 0 ? "nothing" : after));
  } else {
    finding.details.push_back(text_of("The recorded events leave {} allocated.", after));
  }
  if (!whole) finding.details.push_back(summary.doubts.peak);
  return finding;
}

Finding limit_finding(const Summary& summary) {
  const std::uint64_t asked = *summary.asked_limit_bytes;
  const std::uint64_t peak = summary.peak.live_bytes;
  const std::string limit = "the limit of " + format_size(asked);
  const std::optional<bool> fits = fits_limit(summary);
  if (!fits) {
    return {"limit",
            "The limit",
            "What was recorded as live is within " + limit,
            {summary.doubts.limit.empty() ? "It was not replayed, so the report cannot tell whether it fits."
                                          : summary.doubts.limit}};
  }
  if (*fits)
    return {"limit", "The limit", "It fits in " + limit, {"The trace was replayed under that limit."}};
  std::string why = "What was live is within it, but a replay under that limit ran out of memory.";
  if (peak > asked) {
    why = text_of("{} was live, which is {} too much for any allocator.", format_size(peak),
                  format_size(peak - asked));
  } else if (summary.failure) {
    why = text_of("What was live and the request that failed come to {}.",
                  format_size(summary.failure->needed_bytes()));
  }
  return {"limit", "The limit", "It does not fit in " + limit, {why}};
}

Finding unseen_finding(const Summary& summary) {
  return {
      "unseen",
      "Not seen",
      text_of("The process held at least {} that Forebay did not see", format_size(summary.unseen_bytes)),
      {text_of("Its resident memory reached {}.", format_size(*summary.resident_bytes)),
       "That part is code, mapped files and memory from other allocators. It is in no other figure here, and "
       "no limit covers it."}};
}

Finding holders_finding(const Summary& summary) {
  const Moment& moment = summary.fullest();
  const Holder& first = moment.holders.front();
  std::string_view whole = summary.failure ? "the memory at the failure" : "the peak";
  if (!summary.has_history) whole = "it";
  Finding finding{
      "holders",
      summary.has_history ? "What held it" : "What holds it",
      text_of("{} of {} is in {}", percent_of(first.bytes, moment.live_bytes), whole, mention(first.name)),
      {text_of("That is {} in {}.", format_size(first.bytes), sizes_of(first))}};
  if (summary.attribution) finding.topic = "By line";
  std::vector<std::string> next;
  for (std::size_t i = 1; i < std::min(moment.holders.size(), groups_in_a_finding); ++i) {
    next.push_back(text_of("{} ({})", mention(moment.holders[i].name), format_size(moment.holders[i].bytes)));
  }
  if (!next.empty()) finding.details.push_back(text_of("Next: {}.", listed(next)));
  return finding;
}

Finding waste_finding(const Summary& summary) {
  const std::uint64_t waste = *summary.waste_bytes();
  const std::string reserved = format_size(*summary.peak_reserved_bytes);

  const std::string share = percent_of(waste, *summary.peak_reserved_bytes);
  const std::string who = allocator_of(summary);
  if (waste == 0)
    return {"waste", "Waste", who + " reserved no more than was live", {"It held " + reserved + "."}};
  if (!summary.has_history) {
    return {"waste",
            "Waste",
            text_of("{} holds {} more than is live", who, format_size(waste)),
            {text_of("It has reserved {}, of which {} is cached, in gaps or lost to rounding.", reserved,
                     share)}};
  }
  if (!summary.doubts.waste.empty()) {
    return {"waste",
            "Waste",
            text_of("{} reserved {} more than the recorded peak", who, format_size(waste)),
            {text_of("It held up to {}.", reserved), summary.doubts.waste}};
  }
  return {"waste",
          "Waste",
          text_of("{} reserved {} more than the peak", who, format_size(waste)),
          {text_of("It held up to {}. The excess, {} of that, was cached, in gaps or lost to rounding.",
                   reserved, share)}};
}

Finding fit_finding(const Summary& summary) {
  const Fit& fit = summary.fit;
  if (!fit.smallest_limit_bytes)
    return {"fit", "With Forebay", "The report cannot tell the smallest memory", {fit.obstacle}};
  const std::uint64_t smallest = *fit.smallest_limit_bytes;
  std::string_view does = summary.doubts.limit.empty() ? "runs it" : "runs what was recorded";
  if (!summary.has_history) does = "would pack these blocks afresh";
  const std::uint64_t margin = smallest - std::min(smallest, summary.peak.live_bytes);
  Finding finding{
      "fit",
      "With Forebay",
      text_of("Forebay {} in {}", does, exact_size(smallest)),
      {text_of("The smallest limit that works in a replay is {}, {} more than {}.", exact_size(smallest),
               margin == 0 ? "no" : format_size(margin), summary.has_history ? "the peak" : "is live")}};
  if (smallest == smallest_pool) finding.details = {"That is one page, the least that a pool takes."};
  if (summary.private_bytes != 0) {
    finding.details.push_back(
        text_of("Private pools, such as those of graphs, keep up to {} for their own use.",
                format_size(summary.private_bytes)));
  }
  if (fit.advised_limit_bytes) {
    finding.details.push_back(text_of("A limit of {} leaves a margin, and was replayed too.",
                                      exact_size(*fit.advised_limit_bytes)));
    if (summary.other_pool_bytes > summary.peak.live_bytes) {
      finding.details.push_back(
          text_of("That is for this pool alone. FOREBAY_OPTIONS and the launcher give every pool the same "
                  "limit, and {} held {}.",
                  summary.fullest_other_pool, format_size(summary.other_pool_bytes)));
    }
  }
  if (summary.has_history && fit.unlimited_reserved_bytes > smallest) {
    finding.details.push_back(
        text_of("With no limit it reserves {}.", format_size(*fit.unlimited_reserved_bytes)));
  }
  if (fit.with_failed_requests_bytes) {
    finding.details.push_back(text_of("To serve the failed request{} too, it needs {}.",
                                      summary.failure->failures == 1 ? "" : "s",
                                      exact_size(*fit.with_failed_requests_bytes)));
  }
  if (summary.has_history && !summary.doubts.limit.empty()) finding.details.push_back(summary.doubts.limit);
  if (summary.has_history && summary.held_bytes != 0)
    finding.details.emplace_back("What ran before the recording may have needed more.");
  if (!fit.obstacle.empty()) finding.details.push_back(fit.obstacle);
  return finding;
}

Finding steady_finding(const Summary& summary) {
  if (summary.doubts.growth.empty()) {
    return {"steady",
            "Growth",
            "Nothing grows from step to step",
            {text_of("What stays live between steps does not keep rising over the {}.",
                     count_of(summary.steps, "step"))}};
  }
  return {
      "steady",
      "Growth",
      summary.doubts.repeats ? "No steady growth was found" : "The recording is too short to tell of a leak",
      {summary.doubts.growth}};
}

std::string blocks_gained(const Growth& growth) {
  if (growth.blocks <= 0) return "by blocks that get larger";
  return "in " + count_of(growth.blocks, "more block");
}

Finding growth_finding(const Summary& summary) {
  const Growth& first = summary.growth.front();
  const std::string rise = text_of("{}, {}", format_size(first.bytes), blocks_gained(first));
  Finding finding{
      "growth",
      "Growth",
      text_of("Memory in {} grows by {}, like a leak", mention(first.name), rate_of(first)),
      {text_of("What stays live between steps rose by {}, over {}.", rise, count_of(first.steps, "step"))}};
  if (first.steps == 0) {
    finding.headline = text_of("Memory in {} rises through the recording", mention(first.name));
    finding.details = {text_of("Its low point rose by {}.", rise), summary.doubts.growth};
  }
  std::vector<std::string> others;
  for (std::size_t i = 1; i < std::min(summary.growth.size(), groups_in_a_finding); ++i) {
    others.push_back(text_of("{} ({})", mention(summary.growth[i].name), rate_of(summary.growth[i])));
  }
  if (summary.growth.size() > groups_in_a_finding)
    others.push_back(format_count(summary.growth.size() - groups_in_a_finding) + " more");
  if (!others.empty()) finding.details.push_back(text_of("Also growing: {}.", listed(others)));
  return finding;
}

}  // namespace

std::string when(const Summary& summary, const Moment& moment) {
  if (moment.event == 0) return "at the start of the recording";
  std::string text = text_of("at event {} of {}", format_count(moment.event), format_count(summary.events));
  if (moment.nanoseconds)
    text = text_of("{} into the recording, {}", format_duration(*moment.nanoseconds), text);
  if (!moment.step) return text;
  if (*moment.step > summary.steps) return text + ", after the last complete step";
  text += text_of(", in step {} of {}", format_count(*moment.step), format_count(summary.steps));
  return moment.step_label.empty() ? text : text_of("{} ({})", text, showable(moment.step_label, 40));
}

std::string exact_size(std::uint64_t bytes) {
  constexpr std::uint64_t mib = 1 << 20;
  if (bytes % (1024 * mib) == 0 && bytes != 0) return text_of("{} GiB", bytes >> 30);
  return bytes % mib == 0 ? text_of("{} MiB", bytes >> 20) : text_of("{} B", bytes);
}

std::optional<bool> fits_limit(const Summary& summary) {
  if (!summary.asked_limit_bytes || !summary.elastic.sleeps.empty()) return std::nullopt;
  if (summary.peak.live_bytes > *summary.asked_limit_bytes) return false;
  if (summary.failure) {
    // A program that went on may have done without the request.
    const bool too_little = summary.failure->later_allocations == 0 &&
                            summary.failure->needed_bytes() > *summary.asked_limit_bytes;
    return too_little ? std::optional{false} : std::nullopt;
  }
  if (summary.fit.runs_within_limit == false) return false;
  return summary.doubts.limit.empty() ? summary.fit.runs_within_limit : std::nullopt;
}

std::string mention(const GroupName& name) {
  const std::string text = showable(name.text, 100);
  return name.is_label ? '"' + text + '"' : text;
}

std::string rate_of(const Growth& growth) {
  if (growth.steps == 0) return format_size(growth.bytes);
  if (growth.bytes < growth.steps) return "under 1 B a step";
  return format_size(growth.bytes_per_step()) + " a step";
}

std::string sizes_of(const Holder& holder) {
  if (holder.sizes.empty()) return "blocks that the file does not list";
  const SizeTotal& most = holder.sizes.front();
  std::string blocks = count_of(holder.blocks, "block");
  if (holder.blocks == 1) return blocks;
  if (most.blocks == holder.blocks) return text_of("{} of {}", blocks, format_size(most.each_bytes));
  if (most.blocks == 1) return text_of("{}, the largest of {}", blocks, format_size(most.each_bytes));
  return text_of("{}, among them {} of {}", blocks, format_count(most.blocks), format_size(most.each_bytes));
}

std::string describe(const Summary& summary) {
  std::string text = summary.format + (summary.source.empty() ? "" : ", " + summary.source);
  text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  if (!summary.has_history) return text + ": the state at one moment.";
  text += ": " + count_of(summary.allocations, "allocation");
  if (summary.steps > 1) text += " in " + count_of(summary.steps, "step");
  if (summary.nanoseconds) text += " over " + format_duration(*summary.nanoseconds);
  return text + ".";
}

std::vector<Finding> findings_of(const Summary& summary) {
  std::vector<Finding> findings;
  if (summary.failure) findings.push_back(failure_finding(summary));
  if (summary.asked_limit_bytes &&
      (!summary.failure || summary.failure->available_bytes < *summary.asked_limit_bytes))
    findings.push_back(limit_finding(summary));
  if (summary.attribution) findings.push_back(roles_finding(summary));
  findings.push_back(peak_finding(summary));
  add_elastic_findings(summary.elastic, findings);
  if (summary.unseen_bytes > summary.resident_bytes.value_or(0) / notable_unseen_share)
    findings.push_back(unseen_finding(summary));
  if (summary.attribution && !summary.attribution->modules.empty())
    findings.push_back(modules_finding(summary));
  if (!summary.regions.empty()) findings.push_back(regions_finding(summary));
  if (!summary.fullest().holders.empty()) findings.push_back(holders_finding(summary));
  if (summary.waste_bytes()) findings.push_back(waste_finding(summary));
  if (summary.fit.smallest_limit_bytes || !summary.fit.obstacle.empty())
    findings.push_back(fit_finding(summary));
  if (summary.has_history)
    findings.push_back(summary.growth.empty() ? steady_finding(summary) : growth_finding(summary));
  if (!summary.workers.empty()) findings.push_back(workers_finding(summary));
  if (std::vector<std::string> advice = advice_on(summary); !advice.empty()) {
    findings.push_back({"advice", "What to change", "", std::move(advice)});
  }
  return findings;
}

}  // namespace forebay::cli
