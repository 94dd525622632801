#pragma once

#include <atomic>
#include <cstddef>

#include "base/fail.hpp"
#include "base/thread_state.hpp"

namespace forebay::detail {

/// The reference count behind a public handle. It starts at 1.
class ReferenceCount {
 public:
  void retain() noexcept { count_.fetch_add(1, std::memory_order_relaxed); }
  /// True for the last reference.
  [[nodiscard]] bool release() noexcept { return count_.fetch_sub(1, std::memory_order_acq_rel) == 1; }

 private:
  std::atomic<std::size_t> count_{1};
};

}  // namespace forebay::detail
