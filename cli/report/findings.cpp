#include "report/findings.hpp"

#include <forebay/size.hpp>

#include <algorithm>
#include <cctype>

#include "output/format.hpp"
#include "output/words.hpp"
#include "report/growth.hpp"

namespace forebay::cli {
namespace {

constexpr std::size_t groups_in_a_finding = 3;
constexpr std::uint64_t smallest_pool = 2 << 20;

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

std::string allocator_of(const Summary& summary) {
  return summary.allocator.empty() ? "The allocator" : summary.allocator;
}

std::string capacity_of(const FailedRequest& failure) {
  const std::string available = format_size(failure.available_bytes);
  if (failure.available_bytes == failure.limit_bytes) return "the limit of " + available;
  if (!failure.reserved_bytes) return text_of("the {} that had been live earlier", available);
  if (!failure.device_free_bytes) return text_of("the {} reserved", available);
  return text_of("the {} that was reserved or free on the device", available);
}

std::pair<std::string, std::string> verdict_on(const FailedRequest& failure) {
  const std::string live = format_size(failure.live_bytes);
  const std::string room = text_of("{} was live, which left {} of {}", live,
                                   format_size(failure.unused_bytes()), capacity_of(failure));
  switch (failure.cause) {
    case FailedRequest::Cause::need:
      if (!failure.limit_bytes && !failure.device_free_bytes) {
        return {"real need, as far as the file tells",
                room +
                    ": too little, however it was arranged. The file does not "
                    "tell what the device had beyond that; --limit can."};
      }
      return {"real need, not fragmentation", text_of("{}: {} too little, however it was arranged.", room,
                                                      format_size(failure.bytes - failure.unused_bytes()))};
    case FailedRequest::Cause::fragmentation:
      if (!failure.had_the_memory()) {
        return {"fragmentation, or something else held the memory",
                room + ". That was enough, but the file does not tell how much of it the allocator got."};
      }
      return {"fragmentation, not real need", room + ". That was enough, but not in one usable piece."};
    case FailedRequest::Cause::outside:
      return {"the allocator could not get more memory",
              room + ". That was enough, so something else held the memory or capped it."};
    case FailedRequest::Cause::unknown:
      break;
  }
  return {
      "probably real need",
      text_of("{} was live, so it needed {}, more than was ever live before. The file does not tell how much "
              "memory there was; give it with --limit to rule fragmentation out.",
              live, format_size(failure.needed_bytes()))};
}

Finding failure_finding(const Summary& summary) {
  const FailedRequest& failure = *summary.failure;
  const auto [cause, evidence] = verdict_on(failure);
  Finding finding{"failure",
                  "Out of memory",
                  text_of("A request for {} failed: {}", format_size(failure.bytes), cause),
                  {evidence}};
  std::string origin = failure.label.empty() ? "" : " from " + mention({failure.label, true});
  if (summary.has_history) origin += (origin.empty() ? " " : ", ") + when(summary, failure.moment);
  if (!origin.empty()) finding.details.push_back(text_of("The request came{}.", origin));
  if (failure.failures > 1) {
    finding.details.push_back(text_of("It was the last of {} that failed.", format_count(failure.failures)));
  }
  if (failure.later_allocations != 0) {
    finding.details.push_back(
        text_of("The program went on to make {}.", count_of(failure.later_allocations, "allocation")));
  }
  finding.details.emplace_back(
      "The program did not get all that it asked for, so the other figures are lower bounds.");
  return finding;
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
  Finding finding{"peak",
                  "Peak",
                  text_of("{} was live at the peak", live),
                  {text_of("It came {}.", when(summary, peak))}};
  const std::string before =
      summary.held_bytes == 0 ? "" : format_size(summary.held_bytes) + " was live before the recording, and ";
  const std::string after = summary.end_live_bytes == 0 ? "nothing" : format_size(summary.end_live_bytes);
  finding.details.push_back(before.empty() ? text_of("At the end {} is live.", after)
                                           : text_of("{}{} at its end.", before, after));
  return finding;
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
  return {"waste",
          "Waste",
          text_of("{} reserved {} more than the peak", who, format_size(waste)),
          {text_of("It held up to {}. The excess, {} of that, was cached, in gaps or lost to rounding.",
                   reserved, share)}};
}

Finding fit_finding(const Summary& summary) {
  const Fit& fit = summary.fit;
  if (!fit.smallest_limit_bytes)
    return {"fit", "With Forebay", "The smallest memory was not found", {fit.obstacle}};
  const std::uint64_t smallest = *fit.smallest_limit_bytes;
  std::string_view does = summary.failure ? "runs what was recorded" : "runs it";
  if (!summary.has_history) does = "would pack these blocks afresh";
  const std::uint64_t margin = smallest - summary.peak.live_bytes;
  Finding finding{"fit",
                  "With Forebay",
                  text_of("Forebay {} in {}", does, format_size(smallest)),
                  {text_of("The smallest limit that works on a simulated device is {} MiB, {} more than {}.",
                           smallest >> 20, margin == 0 ? "no" : format_size(margin),
                           summary.has_history ? "the peak" : "is live")}};
  if (smallest == smallest_pool) finding.details = {"That is one page, the least that a pool takes."};
  if (summary.has_history && fit.unlimited_reserved_bytes > smallest) {
    finding.details.push_back(
        text_of("With no limit it reserves {}.", format_size(*fit.unlimited_reserved_bytes)));
  }
  if (fit.with_failed_requests_bytes) {
    finding.details.push_back(text_of("To serve the failed request{} too, it needs {} MiB.",
                                      summary.failure->failures == 1 ? "" : "s",
                                      *fit.with_failed_requests_bytes >> 20));
  }
  if (summary.has_history && summary.held_bytes != 0)
    finding.details.emplace_back("What ran before the recording may have needed more.");
  if (!fit.obstacle.empty()) finding.details.push_back(fit.obstacle);
  return finding;
}

Finding steady_finding(const Summary& summary) {
  if (summary.steps >= fewest_steps_for_growth) {
    return {"steady",
            "Growth",
            "Nothing grows from step to step",
            {text_of("What stays live between steps does not keep rising over the {}.",
                     count_of(summary.steps, "step"))}};
  }
  if (summary.events < fewest_events_for_growth) {
    return {
        "steady", "Growth", "The recording is too short to show a leak", {"Record at least three steps."}};
  }
  return {"steady",
          "Growth",
          "No steady growth was found",
          {"The file marks fewer than three steps, so only its low points were compared. A slow leak may "
           "need a longer recording to show."}};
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
    finding.headline = text_of("Memory in {} keeps growing", mention(first.name));
    finding.details = {text_of("Its low point rose through the recording by {}.", rise),
                       "The file marks too few steps to tell a leak from one long phase."};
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
  findings.push_back(peak_finding(summary));
  if (!summary.fullest().holders.empty()) findings.push_back(holders_finding(summary));
  if (summary.waste_bytes()) findings.push_back(waste_finding(summary));
  if (summary.fit.smallest_limit_bytes || !summary.fit.obstacle.empty())
    findings.push_back(fit_finding(summary));
  if (summary.has_history)
    findings.push_back(summary.growth.empty() ? steady_finding(summary) : growth_finding(summary));
  if (std::vector<std::string> advice = advice_on(summary); !advice.empty()) {
    findings.push_back({"advice", "What to change", "", std::move(advice)});
  }
  return findings;
}

}  // namespace forebay::cli
