#include <forebay/size.hpp>

#include <algorithm>
#include <cctype>
#include <tuple>

#include "output/format.hpp"
#include "output/words.hpp"
#include "report/findings.hpp"

namespace forebay::cli {
namespace {

// Less is a counter of steps or the like.
constexpr std::uint64_t notable_outside_bytes = 1 << 20;
constexpr std::size_t outside_parts_to_name = 4;

std::string the_whole(const Summary& summary) {
  if (!summary.has_history) return "the live memory";
  return summary.failure ? "the memory at the failure" : "the peak";
}

std::array<Role, role_count> largest_first(const BytesByRole& bytes) {
  std::array<Role, role_count> roles = roles_in_order;
  std::sort(roles.begin(), roles.end(), [&](Role a, Role b) {
    return std::tie(bytes[index_of(b)], a) < std::tie(bytes[index_of(a)], b);
  });
  return roles;
}

std::string outside_sentence(const Trace::Outside& part) {
  const std::string where = part.file.empty() ? "in memory that Forebay did not allocate"
                                              : "mapped from " + showable(part.file, 160);
  return text_of("Not in the peak: {} of {}, {}.", format_size(part.bytes), name_of(part.role), where);
}

}  // namespace

Finding roles_finding(const Summary& summary) {
  const Attribution& attribution = *summary.attribution;
  const auto roles = largest_first(attribution.bytes);
  const auto bytes = [&](Role role) { return attribution.bytes[index_of(role)]; };
  const std::uint64_t live = summary.fullest().live_bytes;
  std::vector<std::string> shares;
  for (const Role role : roles) {
    if (!shares.empty() && (shares.size() == 3 || bytes(role) <= live / 20)) break;
    shares.push_back(text_of("{} {}", percent_of(bytes(role), live),
                             role == Role::none ? "of no known role" : name_of(role)));
  }
  Finding finding{"roles", attribution.inferred ? "By role, as inferred" : "By role",
                  text_of("{}, {}, is {}", the_whole(summary), format_size(live), listed(shares))};
  finding.headline[0] = static_cast<char>(std::toupper(finding.headline[0]));
  if (attribution.inferred) {
    finding.details.emplace_back(
        "These roles are inferred from stacks and lifetimes, and may be wrong. A recording by python -m "
        "forebay "
        "--trace has the true ones, and each block's module.");
  }
  if (bytes(Role::none) > live / 20 && summary.held_bytes != 0)
    finding.details.emplace_back("Blocks from before the recording have no stack to tell a role by.");
  std::vector<Trace::Outside> parts = attribution.outside_parts;
  std::sort(parts.begin(), parts.end(), [](const auto& a, const auto& b) {
    return std::tie(b.bytes, a.role, a.file) < std::tie(a.bytes, b.role, b.file);
  });
  std::erase_if(parts,
                [&](const auto& part) { return part.bytes < std::min(notable_outside_bytes, live / 100); });
  for (std::size_t i = 0; i < std::min(parts.size(), outside_parts_to_name); ++i)
    finding.details.push_back(outside_sentence(parts[i]));
  if (parts.size() > outside_parts_to_name)
    finding.details.push_back(
        text_of("And so on, for {}.", count_of(parts.size() - outside_parts_to_name, "more file")));
  return finding;
}

std::string roles_of(const ModuleTotal& module) {
  const auto roles = largest_first(module.by_role);
  const auto bytes = [&](Role role) { return module.by_role[index_of(role)]; };
  if (bytes(roles[0]) == module.bytes) return name_of(roles[0]);
  const auto share = [&](Role role) {
    return text_of("{} {}", percent_of(bytes(role), module.bytes), name_of(role));
  };
  return text_of("{}, {}", share(roles[0]), share(roles[1]));
}

Finding modules_finding(const Summary& summary) {
  const ModuleTotal& first = summary.attribution->modules.front();
  return {
      "modules",
      "By module",
      text_of("{} of {} belongs to {}", percent_of(first.bytes, summary.fullest().live_bytes),
              the_whole(summary), mention({first.name, true})),
      {text_of("That is {}, without the modules inside it: {}.", format_size(first.bytes), roles_of(first))}};
}

Finding regions_finding(const Summary& summary) {
  const ModuleTotal& first = summary.regions.front();
  std::vector<std::string> totals;
  totals.reserve(summary.regions.size());
  for (const ModuleTotal& region : summary.regions)
    totals.push_back(text_of("{} has {}", mention({region.name, true}), format_size(region.bytes)));
  return {"regions",
          "By region",
          text_of("{} of {} was allocated in {}", percent_of(first.bytes, summary.fullest().live_bytes),
                  the_whole(summary), mention({first.name, true})),
          {text_of("Without the regions inside them, {}.", listed(totals))}};
}

Finding workers_finding(const Summary& summary) {
  const auto lower = [](const Worker& a, const Worker& b) { return a.peak_live_bytes < b.peak_live_bytes; };
  const Worker& fullest = *std::max_element(summary.workers.begin(), summary.workers.end(), lower);
  const std::size_t count = summary.workers.size();
  return {"workers",
          "Workers",
          text_of("{} took up to {}{}", count_of(count, "worker"), format_size(fullest.peak_live_bytes),
                  count == 1 ? "" : " each"),
          {"That is beyond what a fork handed on, and is in no other figure here.",
           text_of("To see the fullest, report on {} alone.", showable(fullest.file))}};
}

std::string advice_of(const Summary& summary, const Saving& saving) {
  return text_of("{}. That could save up to {}, {} of {}.", saving.change, format_size(saving.bytes),
                 percent_of(saving.bytes, summary.fullest().live_bytes), the_whole(summary));
}

}  // namespace forebay::cli
