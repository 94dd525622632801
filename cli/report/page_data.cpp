#include "report/page_data.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "output/format.hpp"
#include "output/json_writer.hpp"
#include "output/words.hpp"
#include "report/assets.hpp"
#include "trace/frames.hpp"

namespace forebay::cli {
namespace {

using CompactJson = JsonWriter<rapidjson::Writer<rapidjson::StringBuffer>>;

std::string for_a_script_element(const CompactJson& json) {
  std::string safe;
  for (const char byte : json.text()) byte == '<' ? safe += "\\u003c" : safe += byte;
  return safe;
}

/// The flame graph leaves these out at first. A package's decorators would double its height.
bool is_plumbing(const Frame& frame) {
  const bool decorates = frame.function.find("wrapp") != std::string_view::npos || frame.function == "inner";
  return frame.worth() <= Frame::Worth::framework || (frame.worth() == Frame::Worth::package && decorates);
}

/// Numbers the items that the page uses, in order of first use.
class Used {
 public:
  std::size_t number(std::uint32_t item) {
    const auto [entry, added] = numbers_.try_emplace(item, items.size());
    if (added) items.push_back(item);
    return entry->second;
  }

  std::vector<std::uint32_t> items;

 private:
  std::unordered_map<std::uint32_t, std::size_t> numbers_;
};

class PageData : public CompactJson {
 public:
  PageData(const History& history, const Summary& summary, const Tallies& tallies, const Excerpt& excerpt)
      : history_{history}, trace_{history.trace()}, summary_{summary}, tallies_{tallies}, excerpt_{excerpt} {
    for (const std::uint32_t group : excerpt.series) name_of(group);
    put([&] {
      write_words();
      write_marks();
      field("moments", [&] { write_moments(); });
      field("blocks", [&] { write_blocks(); });
      field_if(summary.attribution.has_value(), "roles", [&] { write_roles(); });
      field_if(!excerpt.module_series.empty(), "modules", [&] { write_modules(); });
      field_if(trace_.stacks.size() > 1, "stacks", [&] { write_stacks(); });
      write_segments();
      write_tallies();
      field("series", excerpt.series.size());
      const std::vector<std::uint32_t>& named = groups_.items;
      const auto lump = std::find_if(named.begin(), named.end(),
                                     [&](std::uint32_t group) { return history.is_aggregate(group); });
      field_if(lump != named.end(), "lump", lump - named.begin());
      field_if(!excerpt.unlisted.empty(), "unlisted", excerpt.unlisted);
      values("names", named, [&](std::uint32_t group) { return showable(history.name_of(group)); });
    });
  }

 private:
  std::size_t name_of(std::uint32_t group) { return groups_.number(group); }

  void of_blocks(const auto& pick) {
    values("of_block", excerpt_.blocks,
           [&](const Excerpt::Block& block) { return pick(trace_.allocations[block.allocation]); });
  }

  void write_roles() {
    const Attribution& attribution = *summary_.attribution;
    field("inferred", attribution.inferred);
    objects("totals", roles_in_order, [&](Role role) {
      field("role", index_of(role));
      field("name", cli::name_of(role));
      field("bytes", attribution.bytes[index_of(role)]);
      field("own_peak_bytes", attribution.most[index_of(role)]);
    });
    of_blocks([](const Trace::Allocation& block) { return index_of(block.role); });
    field_if(!excerpt_.unlisted_by_role.empty(), "unlisted", excerpt_.unlisted_by_role);
  }

  void write_modules() {
    const ModuleGroups all{trace_};
    Used modules;
    Used groups;
    for (const std::uint32_t group : excerpt_.module_series) groups.number(group);
    field("series", excerpt_.module_series.size());
    of_blocks([&](const Trace::Allocation& block) { return modules.number(block.module); });
    values("paths", modules.items, [&](std::uint32_t module) { return showable(trace_.modules[module]); });
    values("groups", modules.items, [&](std::uint32_t module) { return groups.number(all.of(module)); });
    values("names", groups.items,
           [&](std::uint32_t group) { return group == 0 ? "no module" : showable(all.names()[group]); });
    field_if(!excerpt_.unlisted_by_module.empty(), "unlisted", excerpt_.unlisted_by_module);
  }

  void write_stacks() {
    Used stacks;
    Used frames;
    stacks.number(0);
    of_blocks([&](const Trace::Allocation& block) { return stacks.number(block.stack); });
    // The list grows as it is read.
    std::vector<std::size_t> callers;
    while (callers.size() < stacks.items.size())
      callers.push_back(stacks.number(trace_.stacks[stacks.items[callers.size()]].caller));
    field("callers", callers);
    values("frame", stacks.items,
           [&](std::uint32_t stack) { return frames.number(trace_.stacks[stack].frame); });
    const bool python = std::any_of(trace_.frames.begin(), trace_.frames.end(),
                                    [](const std::string& text) { return Frame::of(text).in_python(); });
    objects("frames", frames.items, [&](std::uint32_t index) {
      const Frame frame = Frame::of(trace_.frames[index]);
      field("name", showable(frame.short_text(), 120));
      field("place", showable(trace_.frames[index]));
      field("plumbing", python ? is_plumbing(frame) : !frame.in_native_program());
    });
  }

  /// A delta-encoded column, whose numbers are short.
  void differences(const char* key, const auto& items, const auto& pick) {
    std::uint64_t previous = 0;
    values(key, items, [&](const auto& item) {
      const std::uint64_t value = pick(item);
      return static_cast<std::int64_t>(value - std::exchange(previous, value));
    });
  }

  void write_words() {
    constexpr std::array groupings{"label", "allocator", "size class"};
    std::vector<std::string> warnings = summary_.warnings;
    if (assets::library.empty() && summary_.has_history) {
      warnings.emplace_back(
          "There is no timeline, since this forebay was built without its plotting library. "
          "Install dygraphs (Debian's libjs-dygraphs) and build it again.");
    }
    field("name", summary_.name);
    field("about", describe(summary_));
    field("findings", findings_of(summary_));
    field("warnings", warnings);
    field("notes", summary_.notices);
    field("thinned", excerpt_.thinned);
    field("grouping", groupings.at(static_cast<std::size_t>(summary_.grouping)));
    field("has_history", summary_.has_history);
    field("grows", !summary_.growth.empty());
    field("grows_by_steps", !summary_.growth.empty() && summary_.growth.front().steps != 0);
  }

  void write_marks() {
    field("peak_live_bytes", summary_.peak.live_bytes);
    field("peak_reserved_bytes", summary_.peak_reserved_bytes);
    field("limit_bytes", summary_.limit_bytes);
    field("peak_moment", excerpt_.moment_at(history_.peak()));
    field_if(summary_.failure.has_value(), "failure", [&] {
      const FailedRequest& failure = *summary_.failure;
      field("moment", excerpt_.moment_at(failure.moment.position));
      field("bytes", failure.bytes);
    });
    objects("steps", excerpt_.steps, [&](Position step) {
      const std::string& label = trace_.labels[trace_.events[step - 1].index];
      const auto number =
          std::lower_bound(history_.steps().begin(), history_.steps().end(), step) - history_.steps().begin();
      field("moment", excerpt_.moment_at(step));
      field("name", label.empty() ? text_of("step {}", number + 1) : showable(label, 40));
    });
  }

  void write_moments() {
    using Kept = Excerpt::Moment;
    differences("event", excerpt_.moments,
                [&](const Kept& moment) { return moment.position - history_.start(); });
    if (summary_.nanoseconds.value_or(0) != 0) {
      differences("time", excerpt_.moments,
                  [&](const Kept& moment) { return history_.time_at(moment.position); });
    }
    if (trace_.amounts.empty()) return;
    differences("reserved", excerpt_.moments, [](const Kept& moment) { return moment.reserved_bytes; });
  }

  void write_blocks() {
    using Block = Excerpt::Block;
    const std::vector<Block>& blocks = excerpt_.blocks;
    const auto address = [&](const Block& block) { return trace_.allocations[block.allocation].address; };
    differences("start", blocks, [](const Block& block) { return block.start; });
    values("span", blocks, [](const Block& block) { return block.end - block.start; });
    values("bytes", blocks, [&](const Block& block) { return trace_.allocations[block.allocation].bytes; });
    values("name", blocks,
           [&](const Block& block) { return name_of(history_.lives()[block.allocation].group); });
    if (trace_.streams > 1) values("stream", blocks, [](const Block& block) { return block.stream; });
    if (std::none_of(blocks.begin(), blocks.end(), address)) return;
    // As text, since a script's numbers have only 53 bits.
    values("address", blocks,
           [&](const Block& block) { return address(block) == 0 ? "" : text_of("{:x}", address(block)); });
  }

  void write_segments() {
    objects("segments", excerpt_.segment_changes, [&](Position position) {
      const Trace::Event& event = trace_.events[position - 1];
      field("moment", excerpt_.moment_at(position));
      field("begin", trace_.ranges[event.index].address);
      field("bytes", trace_.ranges[event.index].bytes);
      field("added", event.kind == Trace::Event::Kind::segment);
    });
  }

  void write_tallies() {
    objects("totals", excerpt_.tallied, [&](std::uint32_t group) {
      const GroupTally& total = tallies_.groups[group];
      field("name", name_of(group));
      field("peak_bytes", total.peak_bytes);
      field("own_peak_bytes", total.own_peak_bytes);
      field("end_bytes", total.end_bytes);
      field("allocations", total.allocations);
      field("allocated_bytes", total.allocated_bytes);
      field("largest_bytes", total.largest_bytes);
      field("growth_bytes", total.growth_bytes);
    });
    field("distribution", [&] {
      field("lifetimes", tallies_.lifetimes);
      objects("sizes", tallies_.sizes, [&](const SizeRow& row) {
        field("name", row.name);
        field("blocks", row.blocks);
        field("bytes", row.bytes);
        field("peak_bytes", row.peak_bytes);
      });
    });
  }

  const History& history_;
  const Trace& trace_;
  const Summary& summary_;
  const Tallies& tallies_;
  const Excerpt& excerpt_;
  Used groups_;
};

}  // namespace

std::string page_data(const History& history, const Summary& summary, const Tallies& tallies,
                      const Excerpt& excerpt) {
  return for_a_script_element(PageData{history, summary, tallies, excerpt});
}

std::string page_findings(const std::vector<Finding>& findings) {
  CompactJson json;
  json.put(findings);
  return for_a_script_element(json);
}

}  // namespace forebay::cli
