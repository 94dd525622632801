#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "base/bytes.hpp"
#include "base/thread_state.hpp"
#include "pipe/event_count.hpp"
#include "pipe/slots.hpp"

namespace forebay::detail {

/// A bounded multi-producer, multi-consumer ring for threads, with reservations that may be committed in any
/// order.
///
/// Each end hands out positions in order from `reserved`. Positions have 64 bits and never repeat, so there
/// is no ABA problem. Each end also has a commit `frontier`, before which every position is committed.
/// Readers may reserve up to the writers' frontier, and writers up to the readers' frontier plus the
/// capacity. Only the holder of the run that starts at the frontier can advance it, so that commit is a plain
/// release store. Any other commit leaves a mark at its first slot, and whoever next runs short advances the
/// frontier over the marks by compare-and-swap. So no commit waits for another.
///
/// An end is biased towards the first thread that reserves from it, which advances `reserved` with a plain
/// store under an `RcuReadLock`. A second thread revokes the bias: it overwrites `owner`, and waits for an
/// RCU grace period so that any plain store has landed. From then on a reservation is one compare-and-swap.
/// Closing shares the write end and sets a bit in its `reserved`, so every reservation either precedes the
/// close or fails.
///
/// A cancelled write leaves a gap, at which the writers' frontier stops. Whoever next runs short closes it
/// under a mutex, by moving the unread packets before it up to its end, so that readers still find their
/// packets contiguous. A thread that may have looked at the counters meanwhile sees that from the counts of
/// gaps, and looks again.
class ThreadRing {
 public:
  /// There are at least as many slots as the capacity.
  ThreadRing(std::size_t capacity, const Slots& slots);

  /// From `least` to `most` positions, or none.
  [[nodiscard]] Run reserve(End end, std::size_t least, std::size_t most, Timeout timeout) noexcept;
  void commit(End end, Run run) noexcept;
  /// In place of a writer's commit.
  void cancel(Run run) noexcept;

  /// Whether the two fast paths below may be used. They omit the fences that a sanitizer or a system without
  /// `membarrier` needs.
  [[nodiscard]] static bool has_fast_paths() noexcept;

  /// Reserves all `count` positions if they are known to be available and do not wrap. Otherwise the caller
  /// must try `reserve`.
  [[gnu::always_inline]] bool reserve_fast(End end, std::size_t count, std::uint64_t& start) noexcept {
    ThreadState* const thread = current_thread;
    if (thread == nullptr) return false;
    Counters& own = counters(end);
    const RcuReadLock rcu{*thread, RcuReadLock::unfenced};
    const Address owner = own.owner.load(std::memory_order_acquire);
    start = own.reserved.load(std::memory_order_relaxed);
    if (count - 1 > (~start & slot_mask_) || start + count > own.limit.load(std::memory_order_acquire)) {
      return false;
    }
    if (owner != address_of(thread)) {
      return owner == shared && own.reserved.compare_exchange_strong(start, start + count);
    }
    own.reserved.store(start + count, std::memory_order_relaxed);
    return true;
  }

  /// The ring must outlive the call.
  [[gnu::always_inline]] void commit_fast(End end, Run run) noexcept {
    if (const void* const waiters = publish(end, run)) [[unlikely]] {
      EventCount::wake(waiters);
    }
  }

  [[nodiscard]] std::size_t size() noexcept;
  void close() noexcept;
  [[nodiscard]] bool closed() const noexcept;
  [[nodiscard]] bool finished() noexcept { return can_never_reserve(End::read, 1); }

  /// True once every reservation is committed and no commit is still running. Nobody may reserve any more.
  [[nodiscard]] bool unused() noexcept;

 private:
  /// Processors fetch cache lines in pairs.
  static constexpr std::size_t false_sharing_bytes = 2 * cache_line_bytes;
  /// In the write end's `reserved`, so that closing and reserving have one order.
  static constexpr std::uint64_t closed_bit = std::uint64_t{1} << 63;
  static constexpr std::uint64_t gap_bit = std::uint64_t{1} << 63;

  // Values of `owner` that are no thread's address.
  static constexpr Address nobody = 0;
  static constexpr Address being_shared = 1;
  static constexpr Address shared = 2;

  struct Counters {
    // Only this end touches these.
    alignas(false_sharing_bytes) std::atomic<std::uint64_t> reserved{};
    /// It may reserve up to here without looking at the other end.
    std::atomic<std::uint64_t> limit{};
    std::atomic<Address> owner{nobody};

    alignas(false_sharing_bytes) std::atomic<std::uint64_t> frontier{};
    std::atomic<bool> has_marked{};

    alignas(false_sharing_bytes) EventCount committed;
  };

  struct FreeMarks {
    void operator()(std::uint64_t* marks) const noexcept { std::free(marks); }
  };

  [[nodiscard]] Counters& counters(End end) noexcept { return ends_[static_cast<std::size_t>(end)]; }
  [[nodiscard]] const Counters& counters(End end) const noexcept {
    return ends_[static_cast<std::size_t>(end)];
  }

  /// Commits a run, and returns the waiters to wake, or null.
  [[nodiscard, gnu::always_inline]] const void* publish(End end, Run run) noexcept {
    Counters& own = counters(end);
    if (own.frontier.load(std::memory_order_acquire) == run.start) [[likely]] {
      own.frontier.store(run.start + run.count, std::memory_order_release);
    } else {
      mark(end, run);
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return own.committed.take_waiters();
  }

  [[nodiscard]] Run try_reserve(End end, std::size_t least, std::size_t most) noexcept;
  [[nodiscard]] Run try_reserve_before_gap(End end, std::size_t least, std::size_t most) noexcept;
  /// What could be reserved from `start`.
  [[nodiscard]] Run offer(End end, std::uint64_t start, std::size_t least, std::size_t most) noexcept;
  [[nodiscard]] std::uint64_t frontier(End end) noexcept;
  [[nodiscard]] Run try_reserve_shared(End end, std::size_t least, std::size_t most) noexcept;
  [[nodiscard]] Run wait_and_reserve(End end, std::size_t least, std::size_t most, Timeout timeout) noexcept;
  /// The pipe is closed, and will never have that many for this end.
  [[nodiscard]] bool can_never_reserve(End end, std::size_t count) noexcept;
  /// Returns the result of `look`, which it calls again if a gap was open or being closed meanwhile.
  template <class Look>
  [[nodiscard]] auto past_gaps(const Look& look) noexcept;
  /// With `gaps_mutex_`.
  void close_gaps() noexcept;
  static void share(Counters& own) noexcept;
  [[nodiscard]] std::atomic_ref<std::uint64_t> mark_at(std::uint64_t position) const noexcept;
  void mark(End end, Run run) noexcept;
  [[nodiscard]] std::uint64_t follow_marks(End end) noexcept;

  const std::size_t capacity_;
  const Slots slots_;
  const std::size_t slot_mask_;
  /// One word for each slot. For a run that starts there and was committed out of order, it is twice the
  /// run's end, plus 1 at the read end. For a gap, it is `gap_bit` and the length.
  const std::unique_ptr<std::uint64_t[], FreeMarks> marks_;
  /// The position after the last packet, once the pipe is closed.
  std::atomic<std::uint64_t> final_{~std::uint64_t{}};
  std::atomic<std::uint64_t> gaps_made_{};
  std::atomic<std::uint64_t> gaps_closed_{};
  std::mutex gaps_mutex_;
  std::array<Counters, 2> ends_;
};

}  // namespace forebay::detail
