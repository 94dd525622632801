#pragma once

#include <optional>
#include <vector>

#include "device/deferred_task.hpp"
#include "device/timeline.hpp"

namespace forebay::detail {

class PoolState;

/// Releases a pool's memory after its last handle has gone and the work that may use it is complete.
class Teardown final : DeferredTask {
 public:
  explicit Teardown(PoolState& pool) noexcept : pool_{pool} {}

  /// Waits a little for that work, and leaves to the deferred queue whatever it cannot finish.
  void begin() noexcept;

  // For a pool that is closed.

  /// The work that can be waited for.
  [[nodiscard]] std::vector<Mark> pending_marks() const;
  /// Gives the memory back if the work is done, and returns how much; nothing if it is not done.
  std::optional<std::size_t> try_release() noexcept;

 private:
  bool try_finish() noexcept override;
  [[nodiscard]] bool is_done(const Mark& mark) noexcept;

  PoolState& pool_;
  std::vector<Mark> work_;  // It does not change once the pool is closed.
};

}  // namespace forebay::detail
