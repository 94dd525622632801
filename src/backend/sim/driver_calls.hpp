#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "base/fail.hpp"
#include "base/fork.hpp"

namespace forebay::detail {

/// Counts one simulated device's driver calls, and fails the one that a test chose. Thread-safe.
class DriverCalls {
 public:
  [[nodiscard]] std::uint64_t count() const noexcept { return count_.load(); }
  void fail_nth(std::uint64_t n) noexcept { failing_.store(n == 0 ? 0 : count() + n); }

  /// Starts a call that fails by throwing.
  void begin(std::string_view name) {
    if (!count_one()) {
      fail(ErrorCode::driver, "the simulated driver failed the call '{}', as sim::fail_call asked", name);
    }
  }

  /// The same, for a call on memory.
  void begin_on_memory(std::string_view name) {
    refuse_forked_child();
    begin(name);
  }

  /// Starts a call that takes memory; false if it must report a full device.
  [[nodiscard]] bool begin_taking_memory() {
    refuse_forked_child();
    return count_one();
  }

  void refuse_forked_child() const {
    if (fork_depth() != fork_depth_) {
      fail(ErrorCode::invalid_state,
           "the memory of a sim device cannot be used in a forked child; use host there, or fork first");
    }
  }

 private:
  [[nodiscard]] bool count_one() noexcept { return ++count_ != failing_.load(); }

  std::atomic<std::uint64_t> count_;
  std::atomic<std::uint64_t> failing_;
  std::uint32_t fork_depth_ = fork_depth();
};

}  // namespace forebay::detail
