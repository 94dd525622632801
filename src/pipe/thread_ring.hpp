#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include "base/bytes.hpp"
#include "base/sanitizers.hpp"
#include "base/thread_state.hpp"
#include "pipe/doorbell.hpp"
#include "pipe/slots.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier, cert-dcl*, readability-identifier-naming)
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_release(void*);

namespace forebay::detail {

#ifdef __SANITIZE_THREAD__
inline constexpr bool built_with_thread_sanitizer = true;
#else
inline constexpr bool built_with_thread_sanitizer = false;
#endif

/// Which positions of a pipe belong to whom, for threads. It never touches a packet.
///
/// Each end hands out positions in order, and has a frontier before which all are committed. A commit at the
/// frontier moves it with a plain store. Any other leaves a mark, and whoever next runs short follows the
/// marks, so no commit waits for another. An end that only one thread has reserved from is that thread's own,
/// and needs no atomic instruction at all. Positions have 64 bits, and so never repeat.
class ThreadRing {
 public:
  /// `slots` is a power of two, and at least the capacity.
  ThreadRing(std::size_t capacity, std::size_t slots);

  /// From `least` to `most` positions, or none.
  [[gnu::always_inline]] Run reserve(End end, std::size_t least, std::size_t most, Timeout timeout) noexcept {
    const Run run = try_reserve(end, least, most);
    return run.count != 0 || timeout <= Timeout{} ? run : wait_and_reserve(end, least, most, timeout);
  }

  [[gnu::always_inline]] void commit(End end, Run run) noexcept {
    Counters& own = counters(end);
    show_release(own);
    const void* listeners = nullptr;
    {
      const ReadSection section{this_thread()};
      if (own.frontier.load(std::memory_order_acquire) == run.start) [[likely]] {
        own.frontier.store(run.start + run.count, std::memory_order_release);
      } else {
        mark(end, run);
      }
      listeners = own.committed.take_listeners();
    }
    if (listeners != nullptr) [[unlikely]] {
      Doorbell::wake(listeners);
    }
  }

  [[nodiscard]] std::size_t size() noexcept;
  void close() noexcept;
  [[nodiscard]] bool closed() const noexcept;
  [[nodiscard]] bool finished() const noexcept { return is_hopeless(End::read, 1); }

  /// True once every reservation is committed and no commit is still running. Nobody may reserve any more.
  [[nodiscard]] bool wait_until_unused(Timeout timeout) noexcept;

 private:
  /// Processors fetch cache lines in pairs.
  static constexpr std::size_t apart = 2 * cache_line_bytes;
  /// In the write end's `reserved`, so that closing and reserving have one order.
  static constexpr std::uint64_t closed_bit = std::uint64_t{1} << 63;

  // Values of `owner` that are no thread's address.
  static constexpr Address nobody = 0;
  static constexpr Address being_shared = 1;
  static constexpr Address shared = 2;

  struct Counters {
    // Only this end touches these.
    alignas(apart) std::atomic<std::uint64_t> reserved{};
    /// It may reserve up to here without looking at the other end.
    std::atomic<std::uint64_t> limit{};
    std::atomic<Address> owner{nobody};

    alignas(apart) std::atomic<std::uint64_t> frontier{};
    std::atomic<bool> has_marked{};
    Doorbell committed;
  };

  struct FreeMarks {
    void operator()(std::uint64_t* marks) const noexcept { std::free(marks); }
  };

  [[nodiscard]] Counters& counters(End end) noexcept { return ends_[static_cast<std::size_t>(end)]; }
  [[nodiscard]] const Counters& counters(End end) const noexcept {
    return ends_[static_cast<std::size_t>(end)];
  }

  [[gnu::always_inline]] Run try_reserve(End end, std::size_t least, std::size_t most) noexcept {
    Counters& own = counters(end);
    ThreadState& thread = this_thread();
    {
      const ReadSection section{thread};
      if (own.owner.load(std::memory_order_relaxed) == address_of(&thread)) [[likely]] {
        const Run run = offer(end, own.reserved.load(std::memory_order_relaxed), least, most);
        own.reserved.store(run.start + run.count, std::memory_order_relaxed);
        return run;
      }
    }
    return try_reserve_among_others(end, least, most);
  }

  /// What could be reserved from `start`.
  [[gnu::always_inline]] Run offer(End end, std::uint64_t start, std::size_t least,
                                   std::size_t most) noexcept {
    Counters& own = counters(end);
    std::uint64_t limit = own.limit.load(std::memory_order_acquire);
    if (limit < start + most) {
      limit = frontier(opposite(end)) + (end == End::write ? capacity_ : 0);
      own.limit.store(limit, std::memory_order_release);
      if (limit < start + least) return {start, 0};
    }
    show_acquire(counters(opposite(end)));
    return {start, std::min<std::size_t>(most, limit - start)};
  }

  [[nodiscard]] std::uint64_t frontier(End end) noexcept {
    const Counters& own = counters(end);
    return own.has_marked.load(std::memory_order_relaxed) ? follow_marks(end)
                                                          : own.frontier.load(std::memory_order_acquire);
  }

  // A program under ThreadSanitizer cannot see the atomics of an ordinary build of the library.
  static void show_release(Counters& own) noexcept {
    if (!built_with_thread_sanitizer && under_thread_sanitizer()) __tsan_release(&own);
  }
  static void show_acquire(Counters& other) noexcept {
    if (!built_with_thread_sanitizer && under_thread_sanitizer()) __tsan_acquire(&other);
  }

  [[nodiscard]] Run try_reserve_among_others(End end, std::size_t least, std::size_t most) noexcept;
  [[nodiscard]] Run wait_and_reserve(End end, std::size_t least, std::size_t most, Timeout timeout) noexcept;
  /// The pipe is closed, and will never have that many for this end.
  [[nodiscard]] bool is_hopeless(End end, std::size_t count) const noexcept;
  static void share(Counters& own) noexcept;
  [[nodiscard]] std::atomic_ref<std::uint64_t> mark_at(std::uint64_t position) const noexcept;
  void mark(End end, Run run) noexcept;
  [[nodiscard]] std::uint64_t follow_marks(End end) noexcept;

  const std::size_t capacity_;
  const std::size_t slots_;
  /// For a run that starts at a slot and was committed early: twice its end, plus 1 for a reader's.
  const std::unique_ptr<std::uint64_t[], FreeMarks> marks_;
  /// The position after the last packet, once the pipe is closed.
  std::atomic<std::uint64_t> final_{~std::uint64_t{}};
  std::array<Counters, 2> ends_;
};

}  // namespace forebay::detail
