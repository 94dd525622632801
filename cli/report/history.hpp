#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trace/trace.hpp"

namespace forebay::cli {

/// A point in a trace: the number of its events that have happened.
using Position = std::size_t;

/// Sizes fall into classes of a factor of four, from "under 1 KiB" to "4 GiB or more".
inline constexpr std::size_t size_classes = 13;
[[nodiscard]] std::size_t size_class_of(std::uint64_t bytes);
[[nodiscard]] std::string size_class_name(std::size_t size_class);

/// What tells a trace's blocks apart: their labels, and failing those their allocators or their sizes.
enum class Grouping : std::uint8_t { label, allocator, size };

/// A trace, with what every part of the report looks up in it: when each block lived, and its group.
class History {
 public:
  static constexpr Position never = SIZE_MAX;

  struct Life {
    Position born{};
    Position freed = never;
    std::uint32_t group{};

    [[nodiscard]] bool covers(Position position) const { return born <= position && position < freed; }
  };

  explicit History(const Trace& trace);

  [[nodiscard]] const Trace& trace() const { return trace_; }
  /// By the index of the allocation.
  [[nodiscard]] const std::vector<Life>& lives() const { return lives_; }
  /// Where each iteration ends.
  [[nodiscard]] const std::vector<Position>& steps() const { return steps_; }

  /// After the events that only describe what was there before.
  [[nodiscard]] Position start() const { return start_; }
  [[nodiscard]] Position end() const { return trace_.events.size(); }
  /// Where the live bytes first reach their peak.
  [[nodiscard]] Position peak() const { return peak_; }
  [[nodiscard]] std::uint64_t time_at(Position position) const;
  /// False for a state dump, or a snapshot that recorded nothing.
  [[nodiscard]] bool has_changes() const { return has_changes_; }

  [[nodiscard]] Grouping grouping() const { return grouping_; }
  [[nodiscard]] std::size_t groups() const;
  [[nodiscard]] bool is_label(std::uint32_t group) const { return group != 0 && group < held_group(); }
  /// A profile records only the total that was live before it began. The trace shows that as one block,
  /// although it was many.
  [[nodiscard]] bool is_aggregate(std::uint32_t group) const { return group == held_group() + 1; }
  [[nodiscard]] std::string name_of(std::uint32_t group) const;

  /// Calls `visit(position, group, bytes, frees)` for each block's birth and each free, in order.
  template <class Visit>
  void for_each_change(const Visit& visit) const {
    Position position = 0;
    for (const Trace::Event& event : trace_.events) {
      ++position;
      if (!changes_live_bytes(event)) continue;
      visit(position, lives_[event.index].group, trace_.allocations[event.index].bytes,
            event.kind == Trace::Event::Kind::free);
    }
  }

  [[nodiscard]] static bool changes_live_bytes(const Trace::Event& event) {
    using Kind = Trace::Event::Kind;
    return event.kind == Kind::hold || event.kind == Kind::allocate || event.kind == Kind::free;
  }

 private:
  // The labels are the first groups. Then come the held blocks, the lump, and the sources or the size
  // classes.
  [[nodiscard]] std::uint32_t held_group() const { return static_cast<std::uint32_t>(trace_.labels.size()); }
  [[nodiscard]] std::uint32_t group_of(std::size_t allocation) const;
  void follow_events();

  const Trace& trace_;
  Grouping grouping_;
  std::vector<Life> lives_;
  std::vector<Position> steps_;
  Position start_ = 0;
  Position peak_ = 0;
  bool has_changes_ = false;
  bool has_addresses_ = false;
};

}  // namespace forebay::cli
