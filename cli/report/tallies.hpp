#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "report/summary.hpp"

// The page's tables over the whole trace, counted from every event.
namespace forebay::cli {

struct GroupTally {
  std::uint64_t peak_bytes{};  ///< At the trace's peak.
  std::uint64_t own_peak_bytes{};
  std::uint64_t end_bytes{};
  std::uint64_t allocations{};
  double allocated_bytes{};  ///< Can pass 64 bits.
  std::uint64_t largest_bytes{};
  std::uint64_t growth_bytes{};  ///< In a step; without steps, in all.
};

/// One size class, with an entry for each class of lifetimes.
struct SizeRow {
  std::string name{};
  std::vector<std::uint64_t> blocks{};
  std::vector<double> bytes{};
  std::uint64_t peak_bytes{};
};

struct Tallies {
  std::vector<GroupTally> groups;
  std::vector<std::string> lifetimes;  ///< The classes that have blocks.
  std::vector<SizeRow> sizes;          ///< Likewise.
};

[[nodiscard]] Tallies tally(const History& history, const Summary& summary);

}  // namespace forebay::cli
