#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trace/trace.hpp"

namespace forebay::cli {

/// One call to an allocator. A live block's pointer is kept in a slot, and slots are reused, so that the
/// harness takes little of the cache that it is measuring.
struct Call {
  std::uint64_t bytes{};
  std::uint32_t slot{};
  std::uint16_t stream{};
  bool frees{};
};

/// A trace made ready to run. It ends with nothing live, so it can be run again and again.
struct Script {
  std::vector<Call> calls;
  std::size_t slots{};
  std::size_t streams{};

  [[nodiscard]] std::size_t allocations() const { return calls.size() / 2; }
};

[[nodiscard]] Script make_script(const Trace& trace);

/// The loop that every contender is timed in.
template <class Allocator>
[[gnu::noinline]] void play(std::span<const Call> calls, void** slots, const Allocator allocator) {
  for (const Call& call : calls) {
    if (call.frees) {
      allocator.free(slots[call.slot], call.stream);
    } else {
      allocator.allocate(call.bytes, call.stream, slots[call.slot]);
    }
  }
}

}  // namespace forebay::cli
