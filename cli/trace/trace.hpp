#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../../src/trace/facts.hpp"
#include "../../src/trace/roles.hpp"
#include "trace/elastic_event.hpp"
#include "trace/sequence.hpp"

namespace forebay::cli {

using detail::Role;

/// Where a block comes from, and what it is for.
struct Origin {
  std::uint32_t stack{};   ///< An index into `Trace::stacks`.
  std::uint32_t module{};  ///< An index into `Trace::modules`.
  Role role{};

  auto operator<=>(const Origin&) const = default;
};

/// What a program asked of its allocator, whichever tool recorded it. Readers make one with `TraceBuilder`.
/// It is consistent: a block is born once, then used, then freed at most once, and live bytes fit 64 bits.
struct Trace {
  struct Allocation {
    std::uint64_t bytes{};    ///< As requested, where the file tells.
    std::uint64_t address{};  ///< 0 where the file does not tell.
    std::uint32_t label{};    ///< An index into `labels`.
    std::uint16_t source{};   ///< An index into `sources`.
    // An `Origin`, which as one member would add padding to every block.
    Role role{};
    std::uint32_t stack{};
    std::uint32_t module{};
  };

  /// A frame, and the stack that called it, which comes earlier in `stacks`.
  struct Stack {
    std::uint32_t caller{};
    std::uint32_t frame{};  ///< An index into `frames`.
  };

  /// The most that tensors of a role had on a device in memory that is no block of the trace.
  struct Outside {
    std::string device;
    std::string file;  ///< From which they are mapped, if they are.
    Role role{};
    std::uint64_t bytes{};
  };

  struct Event {
    /// Each kind says what `index` is an index into.
    enum class Kind : std::uint8_t {
      hold,      ///< `allocations`: a block that was live before the recording. These come first, at time 0.
      allocate,  ///< `allocations`
      free,      ///< `allocations`
      use,       ///< `allocations`: `stream` uses the block too.
      step,      ///< `labels`: an iteration ends.
      fail,      ///< `failures`
      reserved,  ///< `amounts`: what its source holds from the driver from now on. See `Amount::total`.
      segment,   ///< `ranges`: these addresses become backed.
      release,   ///< `ranges`: they cease to be. This may be a part of a segment, or span several.
    };

    std::uint64_t time{};  ///< Since the first event after the holds, by `clock`. It never decreases.
    std::uint32_t index{};
    std::uint16_t stream{};  ///< Numbered from 0, the default stream, without gaps.
    Kind kind{};
    std::uint8_t thread{};  ///< Numbered from 0. Threads after the 255th share one number.

    /// Whether `index` is into `allocations`.
    [[nodiscard]] bool names_block() const { return kind <= Kind::use; }
  };

  /// A request that ran out of memory.
  struct Failure {
    std::uint64_t bytes{};
    std::uint32_t label{};
    std::uint16_t source{};
    std::optional<std::uint64_t> device_free_bytes{};  ///< What the driver still had, where the file tells.
    Origin origin{};
  };

  struct Amount {
    std::uint64_t bytes{};
    std::uint64_t total{};  ///< Over all the chosen sources.
    std::uint16_t source{};
  };

  struct Range {
    std::uint64_t address{};
    std::uint64_t bytes{};
    std::uint16_t source{};
    bool is_private{};  ///< A segment of a private pool, such as a graph's. It serves no other request.
  };

  using Facts = detail::trace_format::Facts;

  /// A device or an allocator that the file tells apart. Each has addresses of its own.
  struct Source {
    std::string name{};       ///< Unique in the trace, and what `ReadOptions::source` takes: "cuda:1".
    std::string device{};     ///< "cuda:1", "host"; empty where the file does not tell.
    std::string allocator{};  ///< "PyTorch", "RMM", an Umpire allocator; ours: "device", "pinned", "managed".
    bool accelerator{};
    bool chosen{};  ///< Only the chosen sources' events are in the trace.
    std::optional<std::uint64_t> limit_bytes{};
    std::uint64_t allocations{};
    std::uint64_t peak_live_bytes{};
    Facts facts{};
  };

  enum class Clock : std::uint8_t {
    order,  ///< The file has no times; an event's time is its place among the events after the holds.
    nanoseconds,
    ticks,  ///< The file's own, of no stated unit: buffer lifetimes.
  };

  std::string path;
  std::string name;    ///< For people: `short_name` of the path, or more where that does not tell it apart.
  std::string format;  ///< For people: "PyTorch memory snapshot".
  Clock clock = Clock::order;

  Sequence<Event> events;
  Sequence<Allocation> allocations;  ///< The held blocks, then the rest in the order made.
  std::vector<Failure> failures;
  std::vector<ElasticEvent> elastic;
  Sequence<Amount> amounts;             ///< Empty where the file does not tell what was reserved.
  Sequence<Range> ranges;               ///< Empty where the file does not tell.
  std::vector<std::string> labels{""};  ///< Each once. 0 is no label. Any bytes: not always UTF-8.
  std::vector<Source> sources;          ///< All that the file uses, chosen or not.
  // In each of these three, 0 is none and no two are the same.
  std::vector<Stack> stacks{{}};
  std::vector<std::string> frames{""};   ///< "/proj/train.py:42 in forward", or a function alone.
  std::vector<std::string> modules{""};  ///< "GPT.blocks.0.attention"
  std::vector<Outside> outside;

  std::size_t streams = 1;
  std::size_t held_blocks{};
  std::uint64_t held_bytes{};
  std::uint64_t peak_live_bytes{};                     ///< Held blocks included.
  std::optional<std::uint64_t> peak_reserved_bytes{};  ///< The original allocator's.
  std::optional<std::uint64_t> limit_bytes{};          ///< Where every chosen source has one: their sum.

  /// Whole sentences for the user. A notice says what was chosen or rebuilt; a warning, what is amiss.
  std::vector<std::string> notices;
  std::vector<std::string> warnings;

  /// The allocations that the file records, which leaves out the held blocks.
  [[nodiscard]] std::size_t recorded_allocations() const { return allocations.size() - held_blocks; }
  [[nodiscard]] std::vector<std::string> chosen_sources() const;
};

/// The `format` of Forebay's own traces.
inline constexpr const char* own_format = "Forebay trace";

/// The most streams in a trace. Each may cost a thread in a replay.
inline constexpr std::size_t max_streams = 4096;

struct ReadOptions {
  /// The flag --source: names of sources with commas between, or "all". If it is empty, the device that
  /// failed last is taken, else the accelerator with the most allocations; with no accelerator, every source.
  std::string source{};
};

/// A file's name without its folder and extensions, safe to show.
[[nodiscard]] std::string short_name(std::string_view path);

/// Reads a trace in any format, plain or gzipped; "-" is standard input. Throws `BadInput` with the file,
/// place and cause. That is an `IdleTrace` if it has no block and no failed request.
[[nodiscard]] Trace read_trace(const std::string& path, const ReadOptions& options = {});

/// Deals the blocks out to `streams` streams in turn. Each is freed on its own stream.
[[nodiscard]] Trace spread_over_streams(Trace trace, std::size_t streams);

/// Whether a source's `allocator` is one of ours whose blocks need not take the device's memory.
[[nodiscard]] inline bool is_beside_device_memory(std::string_view allocator) {
  return allocator == "pinned" || allocator == "managed";
}

}  // namespace forebay::cli
