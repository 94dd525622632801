#pragma once

#include <forebay/pipe_layout.h>

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "support/checks.hpp"

// For pipes of numbers.
namespace forebay::test {

using Numbers = std::vector<unsigned>;

[[nodiscard]] inline Numbers numbers(unsigned first, std::size_t count) {
  Numbers made(count);
  std::iota(made.begin(), made.end(), first);
  return made;
}

[[nodiscard]] inline Numbers drained(const Pipe<unsigned>& pipe, const Stream& stream) {
  Numbers seen(pipe.capacity() + 1);
  seen.resize(pipe.drain(seen, stream));
  return seen;
}

/// Whether the lists together have each number below `total` exactly once.
[[nodiscard]] inline testing::AssertionResult each_once(std::span<const Numbers> lists, std::size_t total) {
  Numbers all;
  for (const Numbers& list : lists) all.insert(all.end(), list.begin(), list.end());
  if (all.size() != total) return testing::AssertionFailure() << all.size() << " packets, not " << total;
  std::vector<bool> seen(total);
  for (const unsigned number : all) {
    if (number >= total || seen[number])
      return testing::AssertionFailure() << number << " is wrong or came twice";
    seen[number] = true;
  }
  return testing::AssertionSuccess();
}

/// Whether the list is made of whole runs of `length` rising numbers, each from a multiple of `length`.
[[nodiscard]] inline testing::AssertionResult in_runs(const Numbers& list, unsigned length) {
  if (list.size() % length != 0) return testing::AssertionFailure() << "the last run is cut short";
  for (std::size_t at = 0; at < list.size(); ++at) {
    if (list[at] != list[at - at % length] / length * length + at % length) {
      return testing::AssertionFailure() << "packet " << at << ", " << list[at] << ", breaks its run";
    }
  }
  return testing::AssertionSuccess();
}

/// Gives a new pipe in a GPU's memory the counters that it would have `packets` before they wrap at 2^32.
inline void move_near_wrap(const AnyPipe& pipe, unsigned packets, const Stream& stream) {
  forebay_pipe_header header{};
  copy(&header, pipe.device_ring(), sizeof header, stream);
  stream.synchronize();
  header.write.reserved = header.write.done = header.write.published = 0U - packets;
  header.read = header.write;
  copy(pipe.device_ring(), &header, sizeof header, stream);
  stream.synchronize();
}

}  // namespace forebay::test
