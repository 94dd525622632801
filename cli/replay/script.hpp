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
  bool uses{};  ///< Neither allocates nor frees: the stream uses the block too. `bytes` is 0.
};

/// A trace made ready to run. It ends with nothing live, so it can be run again and again.
struct Script {
  std::vector<Call> calls;
  std::size_t slots{};
  std::size_t streams{};
  std::size_t uses{};

  [[nodiscard]] std::size_t allocations() const { return (calls.size() - uses) / 2; }
};

enum class FailedRequests : std::uint8_t {
  skip,
  retry,  ///< Each is allocated and freed at once, since the trace cannot tell how long it would have lived.
};

/// Blocks that were live before the recording are allocated first.
[[nodiscard]] Script make_script(const Trace& trace, FailedRequests failed = FailedRequests::skip);

/// The loop that every contender is timed in.
template <class Allocator>
[[gnu::noinline]] void play(std::span<const Call> calls, void** slots, const Allocator allocator) {
  for (const Call& call : calls) {
    if (call.frees) {
      allocator.free(slots[call.slot], call.stream);
    } else if (!call.uses) [[likely]] {
      allocator.allocate(call.bytes, call.stream, slots[call.slot]);
    } else if constexpr (requires { allocator.use(nullptr, 0); }) {
      allocator.use(slots[call.slot], call.stream);
    }
  }
}

}  // namespace forebay::cli
