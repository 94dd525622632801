#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <utility>

#include "pool/heap.hpp"

namespace forebay::detail {

class PoolState;

/// A pool's last resort: overflow heaps of host pages. Only a request that has otherwise failed uses them,
/// and their pages are released as soon as they are free. Thread-safe.
class Spill {
 public:
  explicit Spill(PoolState& pool) noexcept : pool_{pool} {}

  /// Throws `Error` where the pool cannot spill.
  void set_limit(std::size_t bytes);
  /// Where the heap's requests spill to; null if they do not.
  [[nodiscard]] Heap* heap_for(Heap& heap);
  /// Reports a spilled request to the observer, and warns of the first.
  void announce(const Request& request) noexcept;
  [[nodiscard]] std::uint64_t count() const noexcept { return count_.load(); }

  /// Under the pool's lock, for a spilled block.
  void note_free() noexcept { due_ = true; }
  /// With no lock held.
  void after_free() noexcept {
    if (due_) [[unlikely]]
      release_soon();
  }
  /// Waits for the pending frees of spilled blocks, and gives their pages back.
  void release_now();

 private:
  void release_soon() noexcept;
  /// False if there will be more to do.
  [[nodiscard]] bool try_release() noexcept;
  [[nodiscard]] std::vector<Mark> pending_marks();
  void release_idle_pages() FOREBAY_NO_ANALYSIS;

  PoolState& pool_;
  Relaxed<bool> due_{};
  std::atomic<bool> queued_{};
  std::atomic<std::uint64_t> count_{};
};

/// While it lasts, a request of this thread that is about to spill throws `Deferred` instead, if the caller
/// has other means to try first.
class SpillDeferral {
 public:
  struct Deferred : std::exception {};

  explicit SpillDeferral(std::function<bool()> has_means)
      : has_other_means{std::move(has_means)},
        outer_{std::exchange(this_thread_or_throw().spill_deferral, this)} {}
  SpillDeferral(const SpillDeferral&) = delete;
  SpillDeferral& operator=(const SpillDeferral&) = delete;
  ~SpillDeferral() { this_thread().spill_deferral = outer_; }

  const std::function<bool()> has_other_means;

 private:
  const SpillDeferral* const outer_;
};

}  // namespace forebay::detail
