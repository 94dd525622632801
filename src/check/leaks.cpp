#include "check/leaks.hpp"

#include <forebay/size.hpp>

#include <algorithm>
#include <map>

#include "base/immortal.hpp"
#include "base/options.hpp"
#include "base/text.hpp"
#include "check/ledger.hpp"
#include "pool/pool_state.hpp"

namespace forebay::detail {
namespace {

constexpr std::size_t labels_to_report = 50;
constexpr std::size_t addresses_to_report = 3;
constexpr std::size_t sites_to_report = 5;

std::string describe_leak(const LabelTotal& total, const std::vector<BlockInfo>& blocks) {
  std::string places;
  std::size_t listed = 0;
  for (const BlockInfo& each : blocks) {
    if (each.label != total.label) continue;
    if (listed++ == addresses_to_report) {
      places += ", ...";
      break;
    }
    places += text("{}{} on {}{}{}{}", listed == 1 ? "" : ", ", each.base, each.device.name(),
                   each.memory == MemoryKind::pinned ? " pinned" : "", each.managed ? " managed" : "",
                   each.locked ? " locked" : "");
  }
  return text("  {} ({})", describe(total), places);
}

/// Where a label's blocks were allocated, the most bytes first.
std::string describe_sites(std::string_view label, const std::vector<BlockInfo>& blocks) {
  std::map<const Stack*, std::size_t> bytes_by_site;
  for (const BlockInfo& each : blocks) {
    if (each.label != label) continue;
    if (const Stack* site = immortal<Ledger>().allocation_site(address_of(each.base))) {
      bytes_by_site[site] += each.bytes;
    }
  }
  std::vector<std::pair<const Stack*, std::size_t>> sites{bytes_by_site.begin(), bytes_by_site.end()};
  std::sort(sites.begin(), sites.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  std::string lines;
  for (std::size_t index = 0; index < std::min(sites.size(), sites_to_report); ++index) {
    lines += describe(Site{format_size(sites[index].second) + " allocated", sites[index].first});
  }
  if (sites.size() > sites_to_report)
    lines += text("\n  and at {} more places", sites.size() - sites_to_report);
  return lines;
}

}  // namespace

void list_leaks(const std::vector<BlockInfo>& blocks, std::string_view when) {
  if (blocks.empty()) return;
  const std::vector<LabelTotal> totals = total_by_label(blocks);
  std::size_t bytes = 0;
  for (const LabelTotal& each : totals) bytes += each.bytes;
  warn(text("{} in {} block{} live {}:", format_size(bytes), blocks.size(),
            blocks.size() == 1 ? " is" : "s are", when));
  for (std::size_t index = 0; index < std::min(totals.size(), labels_to_report); ++index) {
    const LabelTotal& total = totals[index];
    std::string lines = describe_leak(total, blocks);
    if (process_options().check) {
      lines += describe_sites(total.label, blocks);
      keep_leak({Finding::Kind::leak, total.label, total.bytes, "leak:" + lines.substr(1)});
    }
    warn(lines);
  }
  if (totals.size() > labels_to_report) warn(text("  and {} more labels", totals.size() - labels_to_report));
}

}  // namespace forebay::detail
