#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "report/attribution.hpp"
#include "report/elastic.hpp"
#include "report/evidence.hpp"
#include "report/history.hpp"

// A trace's figures. They hold nothing of the trace, which can be dropped before the next is read.
namespace forebay::cli {

/// A group of blocks: a label, or words for blocks that have none.
struct GroupName {
  std::string text;
  bool is_label{};
};

struct SizeTotal {
  std::uint64_t each_bytes{};
  std::uint64_t blocks{};
};

struct Holder {
  GroupName name;
  std::uint64_t bytes{};
  std::uint64_t blocks{};
  std::vector<SizeTotal> sizes{};  ///< The few that hold the most. Empty where the file gives only a total.
};

/// What was live at one point.
struct Moment {
  Position position{};
  std::uint64_t event{};  ///< Counted from the start of the recording.
  std::optional<std::uint64_t> nanoseconds{};
  std::optional<std::size_t> step{};  ///< From 1; one more than there are after the last has ended.
  std::string step_label{};
  std::uint64_t live_bytes{};
  std::uint64_t live_blocks{};
  std::vector<Holder> holders{};  ///< The largest, in order.
};

/// The last request that ran out of memory. Its figures are those of its own device or pool.
struct FailedRequest {
  enum class Cause : std::uint8_t {
    need,           ///< The memory was full, but for the gaps that any allocator has.
    fragmentation,  ///< The gaps were large, and would have made up for what it lacked.
    outside,        ///< The device had the memory, and the allocator did not get it.
    unknown,
  };

  Moment moment;
  std::uint64_t bytes{};
  std::string label{};
  std::uint64_t live_bytes{};
  std::optional<std::uint64_t> reserved_bytes{};
  std::optional<std::uint64_t> device_free_bytes{};
  std::optional<std::uint64_t> limit_bytes{};
  std::uint64_t earlier_peak_bytes{};
  std::uint64_t private_idle_bytes{};  ///< In private pools, which serve no other request.
  std::uint64_t largest_allocation = UINT64_MAX;
  std::size_t failures{};
  std::uint64_t later_allocations{};

  Cause cause = Cause::unknown;
  /// The memory that the allocator is known to have had, live bytes included.
  std::uint64_t available_bytes{};

  [[nodiscard]] std::uint64_t unused_bytes() const { return available_bytes - live_bytes; }
  /// What the allocator had from its driver, at the least.
  [[nodiscard]] std::uint64_t held_bytes() const {
    return std::max(reserved_bytes.value_or(earlier_peak_bytes), live_bytes);
  }
  [[nodiscard]] std::uint64_t gap_bytes() const {
    const std::uint64_t idle = std::min(held_bytes(), available_bytes) - live_bytes;
    return idle - std::min(idle, private_idle_bytes);
  }
  /// The live bytes and the request, or the most that 64 bits hold.
  [[nodiscard]] std::uint64_t needed_bytes() const {
    return bytes > UINT64_MAX - live_bytes ? UINT64_MAX : live_bytes + bytes;
  }
};

/// Memory that rises and does not come down again.
struct Growth {
  std::optional<std::uint32_t> group{};  ///< Empty where only the total grows.
  GroupName name;
  std::uint64_t bytes{};
  std::int64_t blocks{};
  std::size_t steps{};  ///< Over how many it grew by that much; 0 if the trace marks too few.

  [[nodiscard]] std::uint64_t bytes_per_step() const { return steps == 0 ? 0 : bytes / steps; }
};

/// What a pool of Forebay's needs for the trace.
struct Fit {
  std::optional<std::uint64_t> smallest_limit_bytes{};
  std::optional<std::uint64_t> unlimited_reserved_bytes{};
  std::optional<std::uint64_t> with_failed_requests_bytes{};  ///< The smallest limit that serves those too.
  std::optional<std::uint64_t> advised_limit_bytes{};         ///< It has a margin, and was replayed too.
  /// Within --limit; or, after fragmentation, with the failed requests in the memory that the program had.
  std::optional<bool> runs_within_limit{};
  std::string obstacle{};  ///< Why a figure is missing.
};

/// A part of the peak, and the group that holds the most of it.
struct PeakPart {
  std::uint64_t bytes{};
  Holder largest{};
};

/// A process that the program started to help it, as a data loader does.
struct Worker {
  std::string file;
  std::uint64_t peak_live_bytes{};  ///< Beyond what it inherited.
};

struct Summary {
  std::string file;
  std::string name;
  std::string format;
  std::vector<std::string> sources;  ///< The chosen devices or allocators,
  std::string source;                ///< and the same for people.
  std::string allocator;             ///< "PyTorch", "Forebay"; empty where the file does not tell.
  Grouping grouping{};
  bool has_history{};
  std::uint64_t allocations{};
  std::uint64_t events{};
  std::size_t steps{};
  std::optional<std::uint64_t> nanoseconds{};
  std::uint64_t held_blocks{};
  std::uint64_t held_bytes{};
  std::uint64_t end_live_bytes{};
  std::optional<std::uint64_t> peak_reserved_bytes{};
  std::optional<std::uint64_t> limit_bytes{};
  std::optional<std::uint64_t> asked_limit_bytes{};  ///< By --limit.
  std::uint64_t private_bytes{};                     ///< The most that private pools had reserved.
  std::optional<std::uint64_t> resident_bytes{};     ///< The process's peak, in a report on the host.
  std::uint64_t unseen_bytes{};                      ///< The part of that which no pool can have held.
  std::string fullest_other_pool{};                  ///< Of the process's pools that were not chosen,
  std::uint64_t other_pool_bytes{};                  ///< and its peak.
  Doubts doubts{};

  Moment peak{};
  PeakPart temporary{};  ///< Allocated and freed within about a step, or well within the recording.
  PeakPart lasting{};
  std::optional<FailedRequest> failure{};
  std::vector<Growth> growth{};  ///< The largest first.
  std::optional<Attribution> attribution{};
  std::vector<ModuleTotal> regions{};  ///< The modules of a trace with no roles: profiling regions.
  std::vector<Worker> workers{};
  Fit fit{};
  ElasticSummary elastic{};
  std::vector<std::string> notices{};
  std::vector<std::string> warnings{};

  /// The moment to explain.
  [[nodiscard]] const Moment& fullest() const { return failure ? failure->moment : peak; }
  /// What was reserved beyond the peak of live bytes.
  [[nodiscard]] std::optional<std::uint64_t> waste_bytes() const {
    if (!peak_reserved_bytes || *peak_reserved_bytes < peak.live_bytes) return std::nullopt;
    return *peak_reserved_bytes - peak.live_bytes;
  }
};

/// All but the fit. `limit_bytes` is the memory that the program has.
[[nodiscard]] Summary summarise(const History& history, std::optional<std::uint64_t> limit_bytes);

}  // namespace forebay::cli
