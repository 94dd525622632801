// The .mem_events file of Kokkos Tools' memory-events tool. Its columns are padded with spaces, and a name
// runs to the end of its line:
//   0.000012 PushRegion solve {
//   0.000031   0x7f2a40000080        8000000             Cuda Allocate   halo cells
//   0.000950   0x7f2a40000080       -8000000             Cuda DeAllocate halo cells
//   0.000951 } PopRegion
#include <algorithm>
#include <map>
#include <utility>

#include "../../interop/kokkos/regions.hpp"
#include "../../interop/kokkos/spaces.hpp"
#include "output/format.hpp"
#include "output/words.hpp"
#include "trace/csv_rows.hpp"
#include "trace/event_rows.hpp"
#include "trace/limits.hpp"
#include "trace/numbers.hpp"
#include "trace/readers.hpp"

namespace forebay::cli {
namespace {

/// One line, taken apart at white space.
class EventLine {
 public:
  explicit EventLine(std::string_view line) : rest_{trimmed(line)} {}

  /// Empty at the end.
  std::string_view next_word() {
    const std::string_view word{rest_.begin(), std::find_if(rest_.begin(), rest_.end(), is_blank)};
    rest_ = trimmed(rest_.substr(word.size()));
    return word;
  }
  [[nodiscard]] std::string_view rest() const { return rest_; }

  [[nodiscard]] bool is_header() const {
    EventLine copy{rest_.substr(rest_.starts_with('#') ? 1 : 0)};
    const auto columns = {"time", "ptr", "size", "memspace", "op"};
    return std::all_of(columns.begin(), columns.end(),
                       [&](std::string_view column) { return is_word(copy.next_word(), column); });
  }

  /// It is empty, a comment, or the fence of a Markdown code block.
  [[nodiscard]] bool is_remark() const {
    return rest_.empty() || rest_.starts_with('#') || rest_.starts_with("```") || rest_.starts_with("~~~");
  }

  static std::string_view trimmed(std::string_view text) {
    while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
    return text;
  }

 private:
  static bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }

  std::string_view rest_;
};

struct KokkosEvent {
  enum class Kind : std::uint8_t { allocate, deallocate, push, pop };

  std::string fault;  ///< Why the line is no event; empty if it is one.
  Kind kind{};
  std::int64_t time{};
  std::uint64_t address{};
  std::uint64_t bytes{};
  std::string_view space{};
  std::string_view name{};
};

/// Reads what follows the address. A user's memory space may have several words in its name.
void parse_kokkos_block(EventLine& line, KokkosEvent& event) {
  const std::string_view size = line.next_word();
  const auto bytes = parse_whole(size.substr(size.starts_with('-') ? 1 : 0));
  const std::string_view from_space = line.rest();
  std::string_view op;
  do {
    event.space = EventLine::trimmed(from_space.substr(0, from_space.size() - line.rest().size()));
    op = line.next_word();
  } while (!op.empty() && !is_word(op, "allocate") && !is_word(op, "deallocate"));
  event.kind = is_word(op, "allocate") ? KokkosEvent::Kind::allocate : KokkosEvent::Kind::deallocate;
  event.bytes = bytes.value_or(0);
  event.name = line.rest();
  if (!bytes || (size.starts_with('-') && event.kind == KokkosEvent::Kind::allocate)) {
    event.fault = text_of("size {} is not a number of bytes", in_quotes(size));
  } else if (op.empty() || event.space.empty()) {
    event.fault = "the size is not followed by a memory space and Allocate or DeAllocate";
  }
}

KokkosEvent parse_kokkos_event(EventLine line) {
  // printf writes the decimal mark of the program's locale.
  const std::string_view written = line.next_word();
  std::string seconds{written};
  std::replace(seconds.begin(), seconds.end(), ',', '.');
  const auto time = parse_scaled(seconds, 9);
  if (!time) return {text_of("time {} is not a number of seconds", in_quotes(written))};

  KokkosEvent event{.fault = {}, .time = *time};
  const std::string_view word = line.next_word();
  if (is_word(word, "pushregion")) {
    event.kind = KokkosEvent::Kind::push;
    event.name = line.rest();
    if (event.name.ends_with('{'))
      event.name = EventLine::trimmed(event.name.substr(0, event.name.size() - 1));
  } else if (word == "}" && is_word(line.next_word(), "popregion")) {
    event.kind = KokkosEvent::Kind::pop;
  } else if (const auto address = parse_pointer(word)) {
    event.address = *address;
    parse_kokkos_block(line, event);
  } else {
    event.fault = text_of("{} is not an address, PushRegion or PopRegion", in_quotes(word));
  }
  return event;
}

class KokkosReader {
 public:
  explicit KokkosReader(Input& input) : input_{input} {}

  Trace read(std::size_t title_lines) && {
    bool line_ended = true;
    for (CsvRows lines; lines.read(input_);) {
      line_ended = lines.has_line_end();
      if (input_.line() > title_lines) read_line(EventLine{lines[0]}, line_ended);
    }
    if (!line_ended || input_.cut_short()) builder_.warn_cut_short();
    if (moved_ && has_regions_) builder_.warn("The rows are not in time order, so the regions are left out.");
    rows_.play(builder_, [this](const EventRow& row) { play(row); });
    return std::move(builder_).finish();
  }

 private:
  void read_line(EventLine line, bool is_whole) {
    if (line.is_header()) {
      header_line_ = input_.line();
    } else if (line.is_remark()) {
      if (++remarks_ > limits::empty_rows) input_.refuse("there are too many empty rows; is this a trace?");
    } else if (const KokkosEvent event = parse_kokkos_event(line); event.fault.empty()) {
      remarks_ = 0;
      add(event);
    } else if (is_whole) {
      input_.refuse(event.fault);
    }
  }

  void add(const KokkosEvent& event) {
    const bool steps_back = event.time < std::exchange(time_, event.time);
    if (const std::size_t header = std::exchange(header_line_, 0); header != 0 && steps_back) {
      input_.refuse_line(header, "another process's events begin here; give each .mem_events file by itself");
    }
    moved_ = moved_ || steps_back;
    if (event.kind == KokkosEvent::Kind::pop) return regions_.pop();
    if (event.kind == KokkosEvent::Kind::push) {
      has_regions_ = true;
      return regions_.push(event.name);
    }
    const bool allocates = event.kind == KokkosEvent::Kind::allocate;
    const bool in_region = allocates && !regions_.text().empty();
    rows_.add({.op = allocates ? RowOp::allocate : RowOp::free,
               .time = event.time,
               .id = {event.address},
               .bytes = event.bytes,
               .pool = event.space,
               .label = allocates ? event.name : "",
               .origin = {.module = in_region ? builder_.module(regions_.text()) : 0}},
              input_.line());
  }

  void play(const EventRow& row) {
    const Place place{source(row.pool), row.time};
    if (row.op == RowOp::free) return builder_.free(place, row.id, row.bytes);
    builder_.allocate(place, row.id, row.bytes.value_or(0), builder_.label(row.label),
                      moved_ ? Origin{} : row.origin);
  }

  std::uint16_t source(std::string_view space) {
    if (const auto known = sources_.find(space); known != sources_.end()) return known->second;
    const auto [name, device, allocator, accelerator] = kokkos::source_of_space(space);
    return sources_[std::string{space}] =
               builder_.add_source({.name = name,
                                    .device = device,
                                    .allocator = allocator,
                                    .accelerator = accelerator,
                                    .facts = detail::trace_format::usual_facts(device)});
  }

  Input& input_;
  TraceBuilder builder_{input_, "Kokkos memory events", TraceBuilder::Record::partial};
  EventRows rows_{input_};
  kokkos::RegionPath regions_;
  std::map<std::string, std::uint16_t, std::less<>> sources_;
  std::int64_t time_ = INT64_MIN;
  std::size_t header_line_ = 0;  ///< If no event has come since.
  std::size_t remarks_ = 0;      ///< In a row.
  bool has_regions_ = false;
  bool moved_ = false;
};

}  // namespace

std::optional<Trace> read_if_kokkos_events(Input& input, std::string_view head) {
  bool has_title = false;
  CsvRows lines;
  lines.feed(std::string{head} + '\n');
  for (std::size_t above = 0; lines.next(); ++above) {
    const EventLine line{lines[0]};
    // The output of grep or tail has no header, and that of sort has it anywhere.
    if (line.is_header() || (!has_title && parse_kokkos_event(line).fault.empty()))
      return KokkosReader{input}.read(above);
    has_title = has_title || !line.is_remark();
  }
  return std::nullopt;
}

}  // namespace forebay::cli
