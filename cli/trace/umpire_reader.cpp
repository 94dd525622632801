#include <array>
#include <map>
#include <set>
#include <utility>

#include "output/format.hpp"
#include "output/words.hpp"
#include "trace/builder.hpp"
#include "trace/json_records.hpp"
#include "trace/numbers.hpp"
#include "trace/readers.hpp"

namespace forebay::cli {
namespace {

/// A program with one GPU, as an MPI rank is, is read for that GPU. One that spreads over several is taken
/// whole, so then none counts as an accelerator.
void mark_sole_gpu(Trace& trace) {
  std::set<std::string_view> gpus;
  for (const Trace::Allocation& block : trace.allocations) {
    const std::string& resource = trace.sources[block.source].device;
    if (resource == "DEVICE" || resource.starts_with("DEVICE::")) gpus.insert(resource);
  }
  if (gpus.size() != 1) return;
  for (Trace::Source& source : trace.sources) source.accelerator = gpus.contains(source.device);
}

class UmpireReader {
 public:
  explicit UmpireReader(Input& input) : input_{input} {}

  Trace read() && {
    const auto take = [this](const JsonRecord& event) { read_event(event); };
    if (!read_json_records(input_, JsonShape::lines, fields, take)) builder_.warn_cut_short();
    Trace trace = std::move(builder_).finish();
    mark_sole_gpu(trace);
    return trace;
  }

 private:
  enum Field : std::uint8_t {
    name,
    timestamp,
    size,
    allocator_ref,
    pointer,
    allocation_name,
    allocator_name,
    parent,
    current_ptr,
    new_ptr
  };
  static constexpr std::array<JsonField, 10> fields{{{"name"},
                                                     {"timestamp"},
                                                     {"size", true},
                                                     {"allocator_ref", true},
                                                     {"pointer", true},
                                                     {"allocation_name", true},
                                                     {"allocator_name", true},
                                                     {"arg0", true},
                                                     {"current_ptr", true},
                                                     {"new_ptr", true}}};

  struct Reallocation {
    std::uint64_t address{};
    std::uint64_t bytes{};
  };

  void read_event(const JsonRecord& event) {
    const std::string_view action = event[name];
    if (action == "allocate" || action == "named_allocate") {
      const Place at = place(event);
      // With no name of its own, a block is best known by its allocator's.
      const std::string_view label =
          event[allocation_name].empty() ? builder_.source(at.source).allocator : event[allocation_name];
      builder_.allocate(at, {address(event, pointer)}, bytes(event), builder_.label(label));
      reallocations_.erase(at.source);
    } else if (action == "deallocate") {
      if (const std::uint64_t freed = address(event, pointer); freed != 0)
        builder_.free(place(event), {freed}, std::nullopt);
    } else if (action == "reallocate") {
      reallocate(event);
    } else if (action == "make_memory_resource" || action == "make_allocator") {
      declare(event);
    }
  }

  /// One event has the request and a second the result. Between them come an allocation and a free, except on
  /// HOST, where Umpire calls realloc.
  void reallocate(const JsonRecord& event) {
    const Place at = place(event);
    if (event[new_ptr].empty()) {
      reallocations_[at.source] = {address(event, current_ptr), bytes(event)};
    } else if (const auto request = reallocations_.extract(at.source)) {
      const auto [from, to] = std::pair{request.mapped().address, address(event, new_ptr)};
      if (from != 0 && to != 0) builder_.resize(at, {from}, {to}, request.mapped().bytes);
    }
  }

  /// A source's device is the resource at the bottom of its stack of allocators.
  void declare(const JsonRecord& event) {
    const std::string allocator{event[allocator_name].empty() ? event[allocator_ref] : event[allocator_name]};
    const auto below = resources_.find(event[parent]);
    std::string resource = event[name] == "make_memory_resource" ? allocator : "";
    if (below != resources_.end()) resource = below->second;
    resources_[allocator] = resource;
    sources_[std::string{event[allocator_ref]}] = builder_.add_source({allocator, resource, allocator});
  }

  Place place(const JsonRecord& event) {
    if (!sources_.contains(event[allocator_ref])) declare(event);
    return {sources_.find(event[allocator_ref])->second, parse_scaled(event[timestamp], 0)};
  }

  static std::uint64_t address(const JsonRecord& event, Field field) {
    if (const auto address = parse_pointer(event[field])) return *address;
    throw BadRecord{text_of("{} {} is not an address", fields[field].key, in_quotes(event[field]))};
  }

  static std::uint64_t bytes(const JsonRecord& event) {
    if (const auto bytes = parse_whole(event[size])) return *bytes;
    throw BadRecord{text_of("size {} is not a number of bytes", in_quotes(event[size]))};
  }

  Input& input_;
  TraceBuilder builder_{input_, "Umpire replay log", TraceBuilder::Record::partial};
  std::map<std::string, std::uint16_t, std::less<>> sources_;  ///< By reference.
  std::map<std::string, std::string, std::less<>> resources_;  ///< By an allocator's name.
  std::map<std::uint16_t, Reallocation> reallocations_;        ///< Requested, and not yet served.
};

}  // namespace

Trace read_umpire_log(Input& input) {
  return UmpireReader{input}.read();
}

}  // namespace forebay::cli
