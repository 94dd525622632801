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

/// Which positions of a pipe belong to whom, for threads.
///
/// Each end hands out positions in order, and has a frontier before which all are committed. A commit at the
/// frontier moves it with a plain store. Any other leaves a mark, and whoever next runs short follows the
/// marks, so no commit waits for another. An end that only one thread has reserved from is that thread's own,
/// and needs no atomic instruction at all. Positions have 64 bits, and so never repeat.
///
/// A cancelled write leaves a gap, at which the writers' frontier stops. Whoever next runs short closes it,
/// by moving the unread packets ahead of it up to its end, so that readers still find their packets in a row.
class ThreadRing {
 public:
  /// There are at least as many slots as the capacity.
  ThreadRing(std::size_t capacity, const Slots& slots);

  /// From `least` to `most` positions, or none.
  [[nodiscard]] Run reserve(End end, std::size_t least, std::size_t most, Timeout timeout) noexcept;
  void commit(End end, Run run) noexcept;
  /// In place of a writer's commit.
  void cancel(Run run) noexcept;

  /// Whether the two calls below may be used: they leave out what a sanitizer or a system with no
  /// `membarrier` needs.
  [[nodiscard]] static bool has_fast_paths() noexcept;

  /// All `count` positions, if they are known to be there and do not pass the ring's end. Else try `reserve`.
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

  /// Returns whom to wake.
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
  /// What `look` gives. It looks again if a gap was open meanwhile, or was being closed.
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
  /// For a run that starts at a slot and was committed early: twice its end, plus 1 for a reader's. For a
  /// gap: `gap_bit` and its length.
  const std::unique_ptr<std::uint64_t[], FreeMarks> marks_;
  /// The position after the last packet, once the pipe is closed.
  std::atomic<std::uint64_t> final_{~std::uint64_t{}};
  std::atomic<std::uint64_t> gaps_made_{};
  std::atomic<std::uint64_t> gaps_closed_{};
  std::mutex gaps_mutex_;
  std::array<Counters, 2> ends_;
};

}  // namespace forebay::detail
