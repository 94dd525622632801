#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "trace/trace.hpp"

namespace forebay::cli {

/// The blocks that were live before the recording began. Any row of a file may reveal one, so they are kept
/// apart until the end, under indices of their own.
class HeldBlocks {
 public:
  enum class Evidence : std::uint8_t {
    stated,    ///< By the file.
    inferred,  ///< From a missing allocation.
  };

  /// `hold` has the block's stream and thread. Returns the index by which `so_far`'s events may name it.
  std::uint32_t add(const Trace::Allocation& block, Evidence evidence, Trace::Event hold,
                    const Trace& so_far);
  void set_total(std::uint16_t source, std::uint64_t bytes) { totals_[source] = bytes; }

  [[nodiscard]] static bool is_held(std::uint32_t index) { return index >= first_index; }
  [[nodiscard]] Trace::Allocation& block(std::uint32_t index) { return entries_[index - first_index].block; }
  [[nodiscard]] std::size_t size() const { return entries_.size(); }

  /// Moves them to the front of the trace. A block cannot have been live all along if its address was used
  /// meanwhile: an inferred one is then dropped with its free. Returns how many were.
  std::size_t put_first(Trace& trace);

 private:
  static constexpr std::uint32_t first_index = std::uint32_t{1} << 31;

  struct Entry {
    Trace::Allocation block;
    Trace::Event hold;
    std::uint32_t allocations_before{};
    Evidence evidence{};
    bool dropped{};
  };

  void drop_impossible(const Trace& trace);
  void add_remainders(const Trace& trace);

  Sequence<Entry> entries_;
  std::map<std::uint16_t, std::uint64_t> totals_;
};

}  // namespace forebay::cli
