#pragma once

#include <forebay/detail/framework.hpp>

#include <map>
#include <vector>

#include "pool/block.hpp"

namespace forebay::detail::framework {

/// A pool's memory as a framework sees it, and the counters that follow from that. The ledger's lock guards
/// it.
class Segments {
 public:
  explicit Segments(Metrics& metrics) noexcept : metrics_{metrics} {}

  /// Expandable neighbours of one region become one segment.
  void add(Segment segment, Address region);
  /// Returns what the span was part of, or an empty segment if it was unknown.
  Segment remove(Span span);
  /// Null if none holds the address.
  [[nodiscard]] const Segment* find(Address address) const noexcept;
  /// By address, with no blocks.
  [[nodiscard]] std::vector<Segment> list(PoolId pool) const;

  /// Whether `count_active` has anything to do.
  [[nodiscard]] bool any_is_whole() const noexcept { return whole_ != 0; }
  /// Updates the counters of inactive splits, when a block becomes active or inactive.
  void count_active(Span block, bool active);

  std::map<PoolId, Counters> reserved_by_pool;

 private:
  struct Record {
    Segment segment;
    Address region{};
    std::map<Address, Address> active_blocks{};  ///< From start to end, unless it is expandable.

    [[nodiscard]] Address end() const noexcept { return segment.address + segment.bytes; }
  };
  using Records = std::map<Address, Record>;

  void count(const Segment& segment, std::size_t bytes, bool added);
  void join_next(Records::iterator first) noexcept;

  Metrics& metrics_;
  Records records_;
  std::size_t whole_{};
  std::int32_t next_ordinal_{};
};

/// Cuts the segments into the given blocks and the gaps between them. Both are by address, and a block that
/// overlaps an earlier one or lies in no segment is left out.
void tile(std::vector<Segment>& segments, const std::multimap<Address, BlockState>& blocks);

}  // namespace forebay::detail::framework
