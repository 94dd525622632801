#include "trace/builder.hpp"

#include <algorithm>
#include <utility>

#include "failure.hpp"
#include "output/format.hpp"
#include "output/words.hpp"
#include "trace/limits.hpp"

namespace forebay::cli {

using Kind = Trace::Event::Kind;

TraceBuilder::TraceBuilder(const Input& input, std::string format, Record record)
    : input_{input}, record_{record} {
  trace_.path = input.name();
  trace_.format = std::move(format);
  trace_.clock = Trace::Clock::nanoseconds;
}

std::uint16_t TraceBuilder::add_source(Trace::Source source) {
  if (trace_.sources.size() == limits::sources) {
    input_.refuse(text_of("the trace has more than {} devices and allocators", limits::sources));
  }
  source.facts = detail::trace_format::usual_facts(source.device);
  trace_.sources.push_back(std::move(source));
  return static_cast<std::uint16_t>(trace_.sources.size() - 1);
}

std::uint16_t TraceBuilder::stream(std::string_view name) {
  const std::uint32_t number = name.empty() ? 0 : streams_.number(name);
  if (number >= max_streams) input_.refuse(text_of("the trace has more than {} streams", max_streams));
  return static_cast<std::uint16_t>(number);
}

std::uint8_t TraceBuilder::thread(std::string_view name) {
  return static_cast<std::uint8_t>(
      name.empty() ? 0 : std::min<std::uint32_t>(threads_.number(name) - 1, UINT8_MAX));
}

std::uint32_t TraceBuilder::label(std::string_view text) {
  if (text.empty()) return 0;
  return labels_.number(record_ == Record::whole ? text : text.substr(0, limits::foreign_label_bytes));
}

std::uint32_t TraceBuilder::frame(std::string_view text) {
  return frames_.number(text.empty() ? "?" : text.substr(0, limits::foreign_label_bytes));
}

std::uint32_t TraceBuilder::stack(std::uint32_t caller, std::uint32_t frame) {
  if (depths_[caller] == limits::frames) return caller;
  const auto [known, is_new] = stacks_.try_emplace(std::uint64_t{caller} << 32 | frame,
                                                   static_cast<std::uint32_t>(trace_.stacks.size()));
  if (is_new) {
    trace_.stacks.push_back({caller, frame});
    depths_.push_back(static_cast<std::uint16_t>(depths_[caller] + 1));
  }
  return known->second;
}

std::uint32_t TraceBuilder::module(std::string_view path) {
  return modules_.number(path.substr(0, limits::foreign_label_bytes));
}

bool TraceBuilder::tag(std::uint16_t source, BlockId id, Origin origin) {
  const auto index = live_.find({source, id});
  if (!index) return false;
  block(*index).role = origin.role;
  if (origin.module != 0) block(*index).module = origin.module;
  return true;
}

void TraceBuilder::end_in_forward_pass(std::uint16_t source, BlockId id) {
  const auto index = live_.find({source, id});
  if (!index || HeldBlocks::is_held(*index) || *index < first_of_step_) return;
  if (block(*index).role == Role::activation) block(*index).role = Role::temporary;
}

void TraceBuilder::allocate(const Place& place, BlockId id, std::uint64_t bytes, std::uint32_t label,
                            Origin origin) {
  const std::size_t index = trace_.allocations.size();
  add_live(place, {place.source, id, bytes}, static_cast<std::uint32_t>(index));
  trace_.allocations.push_back(
      {bytes, id.address, label, place.source, origin.role, origin.stack, origin.module});
  add_event(place, Kind::allocate, index);
}

void TraceBuilder::hold(const Place& place, BlockId id, std::uint64_t bytes, std::uint32_t label,
                        Origin origin) {
  const std::uint32_t index =
      held_.add({bytes, id.address, label, place.source, origin.role, origin.stack, origin.module},
                HeldBlocks::Evidence::stated, {.stream = place.stream, .thread = place.thread}, trace_);
  add_live(place, {place.source, id, bytes}, index);
}

void TraceBuilder::still_live(const Place& place, BlockId id, std::uint64_t bytes, std::uint32_t label,
                              Origin origin) {
  if (id.address != 0 && live_.find({place.source, id})) return;
  held_.add({bytes, id.address, label, place.source, origin.role, origin.stack, origin.module},
            HeldBlocks::Evidence::inferred, {.stream = place.stream}, trace_);
}

void TraceBuilder::add_live(const Place& place, const LiveBlocks::Key& key, std::uint32_t index) {
  if (!live_.add(key, index)) {
    if (record_ == Record::whole)
      input_.refuse(text_of("id {} is allocated again before its free", key.id.text()));
    ++lost_frees_;
    free(place, key.id, std::nullopt);
    live_.add(key, index);
  }
  if (key.bytes > UINT64_MAX - live_bytes_) input_.refuse(live_bytes_overflow);
  live_bytes_ += key.bytes;
}

void TraceBuilder::free(const Place& place, BlockId id, std::optional<std::uint64_t> bytes) {
  const auto index = live_.remove({place.source, id, bytes.value_or(0)});
  if (!index) return free_unknown(place, id, bytes);
  const std::uint64_t allocated = block(*index).bytes;
  if (record_ == Record::whole && bytes && *bytes != allocated) {
    input_.refuse(
        text_of("id {} is freed with size {} but was allocated with size {}", id.text(), *bytes, allocated));
  }
  if (record_ == Record::whole) freed_.add(place.source, id);
  live_bytes_ -= allocated;
  add_event(place, Kind::free, *index);
}

void TraceBuilder::free_unknown(const Place& place, BlockId id, std::optional<std::uint64_t> bytes) {
  if (record_ == Record::whole && !freed_.add_stray(place.source, id, input_.line()))
    refuse_double_free(id.text(), input_.line());
  if (!bytes) {
    ++sizeless_frees_;
    return;
  }
  add_event(place, Kind::free,
            held_.add({*bytes, id.address, 0, place.source}, HeldBlocks::Evidence::inferred,
                      {.stream = place.stream, .thread = place.thread}, trace_));
}

void TraceBuilder::refuse_double_free(std::string_view id, std::size_t line) const {
  input_.refuse_line(line, text_of("id {} is freed twice, with no allocation between", id));
}

void TraceBuilder::use(const Place& place, BlockId id) {
  const auto index = live_.find({place.source, id});
  if (!index) input_.refuse(text_of("id {} is used while it is not allocated", id.text()));
  add_event(place, Kind::use, *index);
}

void TraceBuilder::fail(const Place& place, Trace::Failure failure) {
  failure.source = place.source;
  add_event(place, Kind::fail, trace_.failures.size());
  trace_.failures.push_back(failure);
}

void TraceBuilder::step(const Place& place, std::uint32_t label) {
  add_event({.time = place.time, .thread = place.thread}, Kind::step, label);
  first_of_step_ = trace_.allocations.size();
}

void TraceBuilder::reserved(const Place& place, std::uint64_t bytes) {
  add_event({.time = place.time, .thread = place.thread}, Kind::reserved, trace_.amounts.size());
  trace_.amounts.push_back({.bytes = bytes, .source = place.source});
}

void TraceBuilder::elastic(ElasticEvent event, std::optional<std::int64_t> time) {
  const bool later = time && first_time_ && *time > *first_time_;
  event.time = std::max(
      now_, later ? static_cast<std::uint64_t>(*time) - static_cast<std::uint64_t>(*first_time_) : 0);
  trace_.elastic.push_back(std::move(event));
}

void TraceBuilder::range(const Place& place, Kind kind, std::uint64_t address, std::uint64_t bytes,
                         bool is_private) {
  if (bytes > UINT64_MAX - address) input_.refuse("a segment ends beyond the last address");
  add_event({.time = place.time, .thread = place.thread}, kind, trace_.ranges.size());
  trace_.ranges.push_back({address, bytes, place.source, is_private});
}

void TraceBuilder::add_event(const Place& place, Kind kind, std::size_t index) {
  if (trace_.events.size() + held_.size() >= limits::events)
    input_.refuse("a trace holds fewer than 2^31 events");
  if (place.time) {
    if (!first_time_) first_time_ = place.time;
    // Threads read the clock before they take the writer's lock, so times can step back.
    if (*place.time > *first_time_) {
      now_ =
          std::max(now_, static_cast<std::uint64_t>(*place.time) - static_cast<std::uint64_t>(*first_time_));
    }
  }
  trace_.events.push_back({now_, static_cast<std::uint32_t>(index), place.stream, kind, place.thread});
}

Trace::Allocation& TraceBuilder::block(std::uint32_t index) {
  return HeldBlocks::is_held(index) ? held_.block(index) : trace_.allocations[index];
}

void TraceBuilder::warn_cut_short(std::string_view consequence) {
  cut_short_ = true;
  warn(text_of("The file is cut short. {}", consequence));
}

void TraceBuilder::doubt_order(std::string_view column) {
  order_unknown_ = true;
  notice(
      text_of("The rows have no times and are in order of {}. If they were sorted, the file cannot tell the "
              "peak; use it as it was recorded, or give it a column named time.",
              column));
}

void TraceBuilder::remark_on_gaps() {
  if (lost_frees_ > 0) {
    warn(text_of("The file lacks the free of {}. Each counts as freed when its address is next allocated.",
                 count_of(lost_frees_, "block")));
  }
  if (sizeless_frees_ > 0) {
    warn(text_of("The file has {} with no allocation and no size. The peak leaves that memory out.",
                 count_of(sizeless_frees_, "free")));
  }
  if (freed_.strays() > sizeless_frees_) {
    notice(text_of("The file has {} with no allocation. Such a block counts as live from the start.",
                   count_of(freed_.strays() - sizeless_frees_, "free")));
  }
}

Trace TraceBuilder::finish() && {
  if (const auto* second = freed_.first_double_free()) refuse_double_free(second->id, second->line);
  remark_on_gaps();
  if (!first_time_) trace_.clock = Trace::Clock::order;
  const std::size_t dropped = held_.put_first(trace_);
  if (dropped > 0) {
    warn(text_of(
        "The file lacks the allocation of {} whose address it used earlier, as after a double free or a "
        "gap in the recording. The peak leaves that memory out.",
        count_of(dropped, "block")));
  }
  if (trace_.allocations.empty() && trace_.failures.empty()) {
    throw IdleTrace{text_of("{}: {}", input_.place(input_.line()),
                            cut_short_ ? "the file is cut short before its first allocation"
                                       : "the trace ends without a single allocation")};
  }
  for (Trace::Source& source : trace_.sources) {
    if (cut_short_ || lost_frees_ + sizeless_frees_ + dropped > 0) source.facts.events_missing = 1;
    if (order_unknown_) source.facts.order_unknown = 1;
    for (std::string* text : {&source.name, &source.device, &source.allocator}) {
      *text = showable(*text, limits::foreign_label_bytes);
    }
  }
  trace_.labels = labels_.all();
  trace_.frames = frames_.all();
  trace_.modules = modules_.all();
  return std::move(trace_);
}

}  // namespace forebay::cli
