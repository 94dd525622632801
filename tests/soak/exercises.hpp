#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "support/checks.hpp"
#include "support/random.hpp"

namespace forebay::test {

/// A buffer whose every byte is `value` once `filled` has happened.
struct Parcel {
  Buffer buffer;
  std::uint8_t value;
  Event filled;
};

/// What the threads of a soak share.
struct Playground {
  Device device;
  Pool pool;
  Pool pinned;
  std::mutex mutex{};
  std::vector<Parcel> parcels{};
};

/// One thread's work. A driver's call may fail anywhere: an exercise then ends early and must lose nothing.
/// One that reaches its end checks every byte.
class Exerciser {
 public:
  Exerciser(Playground& shared, std::uint64_t seed);

  /// Does one at random, and returns whether it reached its end.
  bool exercise();

 private:
  void raw_blocks();
  void handed_over_buffers();
  void workspace_arrays();
  void managed_pages();
  void pipe_packets();
  void collect() { shared_.pool.collect(); }

  void expect_bytes(const void* data, std::size_t bytes, std::uint8_t value, const Stream& stream);
  [[nodiscard]] std::uint8_t any_byte() { return static_cast<std::uint8_t>(random_.below(256)); }

  Playground& shared_;
  Random random_;
  Stream stream_;
  Stream side_;
  Workspace scratch_;
  /// Outlasts the copies that an exercise leaves queued when it ends early.
  std::vector<std::uint8_t> read_back_;
};

[[nodiscard]] bool is_injected(const Error& error);

/// Each injected failure happens once, so this ends.
template <class Action>
auto despite_failures(const Action& action) {
  for (;;) {
    try {
      return action();
    } catch (const Error& error) {
      if (!is_injected(error)) throw;
    }
  }
}

}  // namespace forebay::test
