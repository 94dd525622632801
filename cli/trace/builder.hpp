#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "trace/freed_ids.hpp"
#include "trace/held_blocks.hpp"
#include "trace/input.hpp"
#include "trace/live_blocks.hpp"
#include "trace/names.hpp"
#include "trace/trace.hpp"

namespace forebay::cli {

/// Where and when an event happened. The numbers are those that the builder gave out.
struct Place {
  std::uint16_t source{};
  std::optional<std::int64_t> time{};  ///< From any origin. Nothing means: with the event before.
  std::uint16_t stream{};
  std::uint8_t thread{};
};

/// Turns a file's events, with its own names for blocks and streams, into a `Trace` of all its sources.
class TraceBuilder {
 public:
  enum class Record : std::uint8_t {
    /// The file records every event since it began, so an event that contradicts earlier ones is refused.
    whole,
    /// The file is another tool's, and may start late or lose events. The builder reconstructs what it can,
    /// and warns of the rest.
    partial,
  };

  TraceBuilder(const Input& input, std::string format, Record record);

  std::uint16_t add_source(Trace::Source source);
  [[nodiscard]] Trace::Source& source(std::uint16_t number) { return trace_.sources[number]; }
  /// "" is the default stream.
  std::uint16_t stream(std::string_view name);
  std::uint8_t thread(std::string_view name);
  std::uint32_t label(std::string_view text);
  std::uint32_t frame(std::string_view text);
  /// The stack in which `caller` has called `frame`.
  std::uint32_t stack(std::uint32_t caller, std::uint32_t frame);
  std::uint32_t module(std::string_view path);

  /// An id may be used again once it is freed, as an address is.
  void allocate(const Place& place, BlockId id, std::uint64_t bytes, std::uint32_t label = 0,
                Origin origin = {});
  void free(const Place& place, BlockId id, std::optional<std::uint64_t> bytes);
  void use(const Place& place, BlockId id);
  /// A live block turns out to have had this role, and module, all its life. False if there is none.
  bool tag(std::uint16_t source, BlockId id, Origin origin);
  /// A block is about to be freed inside a forward pass. If that pass made it, it was no activation.
  void end_in_forward_pass(std::uint16_t source, BlockId id);
  void outside(Trace::Outside outside) { trace_.outside.push_back(std::move(outside)); }
  void fail(const Place& place, Trace::Failure failure);
  void step(const Place& place, std::uint32_t label = 0);
  void reserved(const Place& place, std::uint64_t bytes);
  void elastic(ElasticEvent event, std::optional<std::int64_t> time);
  /// `kind` is `segment` or `release`.
  void range(const Place& place, Trace::Event::Kind kind, std::uint64_t address, std::uint64_t bytes,
             bool is_private = false);

  /// The file states that this block was live before the recording.
  void hold(const Place& place, BlockId id, std::uint64_t bytes, std::uint32_t label, Origin origin = {});
  /// This block is live at the end. If no event allocated it, it was live before the recording.
  void still_live(const Place& place, BlockId id, std::uint64_t bytes, std::uint32_t label,
                  Origin origin = {});
  /// This much was live before the recording. What no known block accounts for becomes one block.
  void total_held(std::uint16_t source, std::uint64_t bytes) { held_.set_total(source, bytes); }

  void notice(std::string sentence) { trace_.notices.push_back(std::move(sentence)); }
  void warn(std::string sentence) { trace_.warnings.push_back(std::move(sentence)); }
  void warn_cut_short(std::string_view consequence = "What comes before that is used.");
  /// The rows have no times and are in the order of this column, as after a sort.
  void doubt_order(std::string_view column);
  /// Times are nanoseconds unless this says otherwise. `order` discards them.
  void set_clock(Trace::Clock clock) { trace_.clock = clock; }

  [[nodiscard]] Trace finish() &&;

 private:
  void add_event(const Place& place, Trace::Event::Kind kind, std::size_t index);
  void add_live(const Place& place, const LiveBlocks::Key& key, std::uint32_t index);
  void free_unknown(const Place& place, BlockId id, std::optional<std::uint64_t> bytes);
  Trace::Allocation& block(std::uint32_t index);
  [[noreturn]] void refuse_double_free(std::string_view id, std::size_t line) const;
  void remark_on_gaps();

  const Input& input_;
  Record record_;
  Trace trace_;
  LiveBlocks live_;
  HeldBlocks held_;
  FreedIds freed_;  ///< Used only for `Record::whole`.
  Names labels_;
  Names frames_;
  Names modules_;
  std::unordered_map<std::uint64_t, std::uint32_t> stacks_;  ///< By caller and frame.
  std::vector<std::uint16_t> depths_{0};                     ///< By stack.
  std::size_t first_of_step_ = 0;                            ///< An allocation.
  Names streams_;
  Names threads_;
  std::optional<std::int64_t> first_time_;
  std::uint64_t now_ = 0;
  std::uint64_t live_bytes_ = 0;
  std::size_t lost_frees_ = 0;
  std::size_t sizeless_frees_ = 0;
  bool cut_short_ = false;
  bool order_unknown_ = false;
};

inline constexpr std::string_view live_bytes_overflow = "the live sizes add up to more than 64 bits can hold";

}  // namespace forebay::cli
