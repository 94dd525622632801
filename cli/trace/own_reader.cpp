#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "../../src/trace/format.hpp"
#include "output/format.hpp"
#include "trace/declared_origins.hpp"
#include "trace/event_rows.hpp"
#include "trace/numbers.hpp"
#include "trace/readers.hpp"
#include "trace/role_inference.hpp"

namespace forebay::cli {
namespace {

constexpr std::uint64_t newest_version = detail::trace_format::version;

Trace::Source describe_pool(std::string_view device, std::string_view allocator) {
  const bool beside = is_beside_device_memory(allocator);
  // Ours are like cuda:0. A converted Umpire log has the name of a resource there, which is in capitals.
  const bool numbered = device.find(':') != std::string_view::npos && device[0] >= 'a';
  std::string name{numbered || device == "host" || allocator == "device" ? device : allocator};
  if (name.empty()) name = device.empty() ? "pool" : device;
  if (beside && name == device) name.append("/").append(allocator);
  return {name, std::string{device}, std::string{allocator}, numbered && !beside};
}

class OwnReader {
 public:
  explicit OwnReader(CsvTable& table) : table_{table} {}

  Trace read() && {
    while (table_.next_row()) read_row();
    table_.report_end(builder_);
    rows_.hints().joins = table_.joins();
    origins_.finish();
    rows_.play(builder_, [this](const EventRow& row) { play(row); });
    if (origins_.lacks_rows())
      builder_.warn(
          "The file lacks some of its frame or module rows, so some blocks have no stack or module.");
    Trace trace = std::move(builder_).finish();
    settle_roles(trace);
    return trace;
  }

 private:
  void read_row() {
    if (is_word(table_.field(op_), "version")) return check_version();
    if (read_declaration()) return;
    EventRow row{.op = op(), .time = time(), .thread = without_point_zero(table_.field(thread_))};
    if (row.op != RowOp::step) {
      row.pool = without_point_zero(table_.field(pool_));
      row.stream = without_point_zero(table_.field(stream_));
      row.id = id(row.op);
      row.bytes = bytes(row.op);
    }
    row.label = table_.field(label_);
    if (version_ >= 2) row.origin = {number(stack_), number(module_), role()};
    rows_.add(row, table_.input().line());
  }

  /// Declarations are not events, so they are applied at once instead of being sorted.
  bool read_declaration() {
    const std::string_view op = table_.field(op_);
    const std::string_view label = unguarded(table_.field(label_));
    if (is_word(op, "frame")) {
      if (number(stack_) >= number(id_))
        table_.refuse(id_, "is not a higher number than that of the frame's caller");
      if (!origins_.add_frame(number(id_), number(stack_), label))
        table_.refuse(id_, "is the number of another frame");
    } else if (is_word(op, "module")) {
      origins_.add_module(number(id_), label);
    } else if (is_word(op, "outside")) {
      builder_.outside(
          {std::string{unguarded(table_.field(id_))}, std::string{label}, role(), table_.bytes(size_)});
    } else {
      return false;
    }
    return true;
  }

  [[nodiscard]] std::uint32_t number(CsvTable::Column column) const {
    const std::string_view text = without_point_zero(table_.field(column));
    if (text.empty()) return 0;
    const auto number = parse_whole(text);
    if (!number || *number > UINT32_MAX) table_.refuse(column, "is not the number of a stack or a module");
    return static_cast<std::uint32_t>(*number);
  }

  /// An unknown role, as a later release may write, reads as none.
  [[nodiscard]] Role role() const {
    const std::string_view text = table_.field(role_);
    const auto& words = detail::role_words;
    const auto* const word =
        std::find_if(words.begin(), words.end(), [&](auto each) { return is_word(text, each); });
    return word != words.end() ? static_cast<Role>(word - words.begin()) : Role::none;
  }

  [[nodiscard]] RowOp op() const {
    using enum RowOp;
    static constexpr auto ops = std::to_array<std::pair<std::string_view, RowOp>>({{"alloc", allocate},
                                                                                   {"free", free},
                                                                                   {"use", use},
                                                                                   {"held", hold},
                                                                                   {"step", step},
                                                                                   {"reserved", reserved},
                                                                                   {"segment", segment},
                                                                                   {"release", release},
                                                                                   {"fail", fail},
                                                                                   {"pool", pool},
                                                                                   {"tag", tag},
                                                                                   {"fact", fact}});
    for (const auto& [word, meaning] : ops) {
      if (is_word(table_.field(op_), word)) return meaning;
    }
    table_.refuse(
        op_,
        "is not alloc, free, use, held, step, fail, reserved, segment, release, pool, fact, frame, module, "
        "tag, outside or version");
  }

  void check_version() {
    const auto version = parse_whole(table_.field(id_));
    if (!version) table_.refuse(id_, "is not a version number");
    if (*version > newest_version) {
      table_.input().refuse(
          text_of("the trace is of format version {}, and this forebay reads up to version {}; "
                  "use a newer one",
                  *version, newest_version));
    }
    version_ = *version;
    if (!std::exchange(versioned_, true) && !rows_.empty())
      rows_.hints().displaced_line = table_.input().line();
  }

  [[nodiscard]] std::optional<std::int64_t> time() const {
    const std::string_view text = table_.field(time_);
    if (text.empty()) return std::nullopt;
    const auto whole = parse_whole(text);
    const auto time =
        whole && *whole <= INT64_MAX ? static_cast<std::int64_t>(*whole) : parse_scaled(text, 0);
    if (!time) table_.refuse(time_, "is not a number of nanoseconds");
    return time;
  }

  [[nodiscard]] BlockId id(RowOp op) const {
    if (op == RowOp::pool || op == RowOp::fact) return {.name = table_.field(id_)};
    if (op == RowOp::segment || op == RowOp::release) return {address()};
    return op == RowOp::reserved || op == RowOp::fail ? BlockId{} : block();
  }

  [[nodiscard]] BlockId block() const {
    const std::string_view id = without_point_zero(table_.field(id_));
    if (id.empty()) table_.input().refuse("the allocation has no id");
    const std::uint64_t address = parse_pointer(id).value_or(0);
    return {address, address == 0 ? id : ""};
  }

  [[nodiscard]] std::uint64_t address() const {
    const auto address = parse_pointer(table_.field(id_));
    if (!address) table_.refuse(id_, "is not an address such as 0x7f00");
    return *address;
  }

  [[nodiscard]] std::optional<std::uint64_t> bytes(RowOp op) const {
    if (op == RowOp::use || op == RowOp::tag || (op == RowOp::free && table_.may_be_cut(size_)))
      return std::nullopt;
    if ((op == RowOp::free || op == RowOp::pool) && table_.field(size_).empty()) return std::nullopt;
    return table_.bytes(size_);
  }

  void play(const EventRow& row) {
    if (row.op == RowOp::pool) return declare_pool(row);
    if (row.op == RowOp::fact) return note_fact(row);
    const Origin origin = origins_.translate(row.origin);
    if (row.op == RowOp::tag) return tag(row, origin);
    Place place{.time = row.time, .thread = builder_.thread(row.thread)};
    const auto label = [&] {
      return row.label.empty() ? origins_.label_of(row.origin.stack) : builder_.label(unguarded(row.label));
    };
    if (row.op == RowOp::step) return builder_.step(place, label());
    place.source = source(row.pool);
    if (parse_pointer(row.stream) != 0) place.stream = builder_.stream(row.stream);
    const std::uint64_t bytes = row.bytes.value_or(0);
    if (row.op == RowOp::allocate) return builder_.allocate(place, row.id, bytes, label(), origin);
    if (row.op == RowOp::free) {
      if (origin.role == Role::temporary) builder_.end_in_forward_pass(place.source, row.id);
      return builder_.free(place, row.id, row.bytes);
    }
    if (row.op == RowOp::use) return builder_.use(place, row.id);
    if (row.op == RowOp::hold) return builder_.hold(place, row.id, bytes, label(), origin);
    if (row.op == RowOp::reserved) return builder_.reserved(place, bytes);
    if (row.op == RowOp::fail) {
      // A report explains the last failure, so a pool that has had one keeps the limit that it had then.
      auto& limit = builder_.source(place.source).limit_bytes;
      limit = limits_since_failure_.try_emplace(place.source, limit).first->second;
      return builder_.fail(place, {.bytes = bytes, .label = label(), .origin = origin});
    }
    using Kind = Trace::Event::Kind;
    builder_.range(place, row.op == RowOp::segment ? Kind::segment : Kind::release, row.id.address, bytes,
                   row.op == RowOp::segment && is_word(row.label, "private"));
  }

  /// The recorder does not know the block's pool.
  void tag(const EventRow& row, Origin origin) {
    for (const auto& [name, number] : pools_) {
      if ((row.pool.empty() || row.pool == name) && builder_.tag(number, row.id, origin)) return;
    }
  }

  void declare_pool(const EventRow& row) {
    Trace::Source& declared = builder_.source(source(row.pool));
    declared = describe_pool(unguarded(row.id.name), unguarded(row.label));
    declared.limit_bytes = row.bytes;
    declared.facts = detail::trace_format::usual_facts(declared.device);
  }

  /// An unknown fact, as a later release may write, is ignored.
  void note_fact(const EventRow& row) {
    if (is_word(row.id.name, "limit")) {
      const auto failed = limits_since_failure_.find(source(row.pool));
      (failed != limits_since_failure_.end() ? failed->second
                                             : builder_.source(source(row.pool)).limit_bytes) =
          row.bytes != 0 ? row.bytes : std::nullopt;
    }
    for (std::size_t kind = 0; kind < ElasticEvent::names.size(); ++kind) {
      if (!is_word(row.id.name, ElasticEvent::names[kind])) continue;
      builder_.elastic({static_cast<ElasticEvent::Kind>(kind), row.bytes.value_or(0),
                        std::string{unguarded(row.label)}, source(row.pool)},
                       row.time);
    }
    for (const auto& [name, member] : detail::trace_format::fact_names) {
      if (is_word(row.id.name, name)) builder_.source(source(row.pool)).facts.*member = row.bytes.value_or(0);
    }
  }

  std::uint16_t source(std::string_view pool) {
    if (const auto found = pools_.find(pool); found != pools_.end()) return found->second;
    return pools_[std::string{pool}] = builder_.add_source({.name = std::string{"pool"}.append(pool)});
  }

  /// Without the apostrophe that keeps a spreadsheet from taking the text for a formula.
  [[nodiscard]] std::string_view unguarded(std::string_view text) const {
    return text.substr((versioned_ || version_ >= 2) && text.starts_with('\'') ? 1 : 0);
  }

  CsvTable& table_;
  EventRows rows_{table_.input()};
  TraceBuilder builder_{table_.input(), own_format, TraceBuilder::Record::whole};
  CsvTable::Column op_ = table_.column("op");
  CsvTable::Column id_ = table_.column("id");
  CsvTable::Column size_ = table_.column("size");
  CsvTable::Column stream_ = table_.column("stream");
  CsvTable::Column time_ = table_.column("time");
  CsvTable::Column thread_ = table_.column("thread");
  CsvTable::Column pool_ = table_.column("pool");
  CsvTable::Column label_ = table_.column("label");
  CsvTable::Column stack_ = table_.column("stack");
  CsvTable::Column module_ = table_.column("module");
  CsvTable::Column role_ = table_.column("role");
  DeclaredOrigins origins_{builder_};
  /// Guessed from the columns, since a sort may have moved the version row. In a trace of version 1, columns
  /// with these names are the user's own.
  std::uint64_t version_ = stack_ && module_ && role_ ? newest_version : 1;
  std::map<std::string, std::uint16_t, std::less<>> pools_;
  std::map<std::uint16_t, std::optional<std::uint64_t>> limits_since_failure_;
  bool versioned_ = false;
};

}  // namespace

Trace read_own_trace(CsvTable& table) {
  return OwnReader{table}.read();
}

}  // namespace forebay::cli
