#include "pipe/thread_ring.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/fail.hpp"
#include "base/sanitizers.hpp"
#include "base/spin_lock.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_release(void*);

namespace forebay::detail {
namespace {

/// Some 25 microseconds of spinning and two yields: about what it costs to sleep and be woken.
constexpr int rounds_before_sleep = 8;

/// A program under ThreadSanitizer cannot see the atomics of an ordinary build of the library.
bool must_annotate_for_tsan() noexcept {
#ifdef __SANITIZE_THREAD__
  return false;
#else
  return under_thread_sanitizer();
#endif
}

/// Waits until `is_done` returns true, or the time is up. Whatever makes it true must notify the event count.
template <class IsDone>
bool wait_at(EventCount& event, Timeout timeout, const IsDone& is_done) noexcept {
  const Deadline deadline{timeout};
  BackOff back_off;
  for (int round = 0; !is_done(); ++round) {
    const Timeout left = deadline.left();
    if (left <= Timeout{}) return false;
    if (round < rounds_before_sleep) {
      back_off.pause();
      continue;
    }
    const std::uint32_t key = event.prepare_wait();
    if (is_done()) break;
    event.sleep(key, left);
  }
  return true;
}

}  // namespace

// calloc, because the pages of a large table then cost nothing until a commit comes out of order.
ThreadRing::ThreadRing(std::size_t capacity, const Slots& slots)
    : capacity_{capacity},
      slots_{slots},
      slot_mask_{slots.count - 1},
      marks_{static_cast<std::uint64_t*>(std::calloc(slots.count, sizeof(std::uint64_t)))} {
  if (marks_ == nullptr) {
    fail(ErrorCode::out_of_memory,
         "cannot make a pipe for {} packets: the host has no {} bytes for its table; ask for fewer", capacity,
         slots.count * sizeof(std::uint64_t));
  }
}

template <class Look>
auto ThreadRing::past_gaps(const Look& look) noexcept {
  const std::uint64_t closed_before = gaps_closed_.load();
  const auto seen = look();
  if (gaps_made_.load() == closed_before) [[likely]] {
    return seen;
  }
  const std::lock_guard guard{gaps_mutex_};
  close_gaps();
  return look();
}

Run ThreadRing::reserve(End end, std::size_t least, std::size_t most, Timeout timeout) noexcept {
  Run run = try_reserve(end, least, most);
  if (run.count == 0 && timeout > Timeout{}) run = wait_and_reserve(end, least, most, timeout);
  if (must_annotate_for_tsan()) __tsan_acquire(&counters(opposite(end)));
  return run;
}

void ThreadRing::commit(End end, Run run) noexcept {
  if (must_annotate_for_tsan()) __tsan_release(&counters(end));
  const void* waiters = nullptr;
  {
    const RcuReadLock rcu{this_thread()};
    waiters = publish(end, run);
  }
  if (waiters != nullptr) EventCount::wake(waiters);
}

void ThreadRing::cancel(Run run) noexcept {
  share(counters(End::read));
  const std::lock_guard guard{gaps_mutex_};
  ++gaps_made_;
  mark_at(run.start).store(gap_bit | run.count);
  close_gaps();
}

void ThreadRing::close_gaps() noexcept {
  std::atomic<std::uint64_t>& taken = counters(End::read).reserved;
  for (;; ++gaps_closed_) {
    const std::uint64_t start = frontier(End::write);
    const std::uint64_t found = mark_at(start).load();
    if ((found & gap_bit) == 0) return;
    mark_at(start).store(0);
    const std::size_t length = found & ~gap_bit;
    // Readers find nothing while the packets move.
    const std::uint64_t unread = taken.exchange(start);
    if (must_annotate_for_tsan()) __tsan_acquire(&counters(End::write));
    for (std::uint64_t position = start; position-- > unread;) {
      std::memcpy(slots_.at(position + length), slots_.at(position), slots_.packet_bytes);
    }
    if (must_annotate_for_tsan()) __tsan_release(&counters(End::write));
    taken = unread + length;
    commit(End::write, {start, length});
    commit(End::read, {unread, length});
  }
}

bool ThreadRing::has_fast_paths() noexcept {
  return !this_thread().needs_reader_fence;
}

std::size_t ThreadRing::size() noexcept {
  return past_gaps([&] {
    const std::uint64_t written = frontier(End::write);
    return written - std::min(written, counters(End::read).reserved.load());
  });
}

void ThreadRing::close() noexcept {
  Counters& writers = counters(End::write);
  share(writers);
  final_ = writers.reserved.fetch_or(closed_bit) & ~closed_bit;
  for (Counters& each : ends_) {
    if (const void* const waiters = each.committed.take_waiters()) EventCount::wake(waiters);
  }
}

bool ThreadRing::closed() const noexcept {
  return (counters(End::write).reserved.load() & closed_bit) != 0;
}

bool ThreadRing::unused() noexcept {
  for (const End end : {End::write, End::read}) {
    Counters& own = counters(end);
    const auto all_committed = [&] { return frontier(end) == (own.reserved.load() & ~closed_bit); };
    if (!past_gaps(all_committed)) return false;
  }
  if (gaps_made_.load() != 0) {
    const std::lock_guard until_the_last_cancel_returns{gaps_mutex_};
  }
  rcu_synchronize();
  return true;
}

Run ThreadRing::try_reserve(End end, std::size_t least, std::size_t most) noexcept {
  Run run;
  return past_gaps([&] {
    if (run.count == 0) run = try_reserve_before_gap(end, least, most);
    return run;
  });
}

Run ThreadRing::try_reserve_before_gap(End end, std::size_t least, std::size_t most) noexcept {
  Counters& own = counters(end);
  ThreadState& thread = this_thread();
  {
    const RcuReadLock rcu{thread};
    if (own.owner.load(std::memory_order_relaxed) == address_of(&thread)) {
      const Run run = offer(end, own.reserved.load(std::memory_order_relaxed), least, most);
      own.reserved.store(run.start + run.count, std::memory_order_relaxed);
      return run;
    }
  }
  return try_reserve_shared(end, least, most);
}

Run ThreadRing::offer(End end, std::uint64_t start, std::size_t least, std::size_t most) noexcept {
  Counters& own = counters(end);
  std::uint64_t limit = own.limit.load(std::memory_order_acquire);
  if (limit < start + most) {
    limit = frontier(opposite(end)) + (end == End::write ? capacity_ : 0);
    own.limit.store(limit, std::memory_order_release);
    if (limit < start + least) return {start, 0};
  }
  return {start, std::min<std::size_t>(most, limit - start)};
}

std::uint64_t ThreadRing::frontier(End end) noexcept {
  const Counters& own = counters(end);
  return own.has_marked.load(std::memory_order_relaxed) ? follow_marks(end)
                                                        : own.frontier.load(std::memory_order_acquire);
}

Run ThreadRing::try_reserve_shared(End end, std::size_t least, std::size_t most) noexcept {
  Counters& own = counters(end);
  Address owner = own.owner.load(std::memory_order_acquire);
  if (owner == nobody && own.owner.compare_exchange_strong(owner, address_of(&this_thread()))) {
    return try_reserve_before_gap(end, least, most);
  }
  if (owner != shared) share(own);
  // The loser backs off, so that the winner makes many calls on a warm cache line.
  for (BackOff back_off;; back_off.pause()) {
    std::uint64_t start = own.reserved.load(std::memory_order_acquire);
    if ((start & closed_bit) != 0) return {};
    const Run run = offer(end, start, least, most);
    if (run.count == 0 || own.reserved.compare_exchange_strong(start, start + run.count)) return run;
  }
}

Run ThreadRing::wait_and_reserve(End end, std::size_t least, std::size_t most, Timeout timeout) noexcept {
  Run run;
  bool has_waited = false;
  wait_at(counters(opposite(end)).committed, timeout, [&] {
    // The caller has just tried, and a second look at once would only take the other end's cache line.
    if (std::exchange(has_waited, true)) run = try_reserve(end, least, most);
    return run.count != 0 || can_never_reserve(end, least);
  });
  return run;
}

bool ThreadRing::can_never_reserve(End end, std::size_t count) noexcept {
  if (end == End::write) return closed();
  return past_gaps([&] { return final_.load() - counters(End::read).reserved.load() < count; });
}

void ThreadRing::share(Counters& own) noexcept {
  if (own.owner.load() == shared) return;
  own.owner = being_shared;
  rcu_synchronize();
  own.owner = shared;
}

std::atomic_ref<std::uint64_t> ThreadRing::mark_at(std::uint64_t position) const noexcept {
  return std::atomic_ref{marks_[position & slot_mask_]};
}

void ThreadRing::mark(End end, Run run) noexcept {
  std::atomic<bool>& has_marked = counters(end).has_marked;
  if (!has_marked.load(std::memory_order_relaxed)) has_marked = true;
  mark_at(run.start).store(2 * (run.start + run.count) + static_cast<std::uint64_t>(end),
                           std::memory_order_release);
}

// A mark of an earlier lap ends at or before its slot's present position. One of a later lap can only be met
// once the frontier has moved, and then the exchange fails.
std::uint64_t ThreadRing::follow_marks(End end) noexcept {
  std::atomic<std::uint64_t>& known = counters(end).frontier;
  std::uint64_t start = known.load(std::memory_order_acquire);
  for (;;) {
    std::uint64_t reached = start;
    while (reached - start < capacity_) {
      const std::uint64_t found = mark_at(reached).load(std::memory_order_acquire);
      if ((found & gap_bit) != 0) break;
      if (found % 2 != static_cast<std::uint64_t>(end) || found / 2 <= reached) break;
      reached = found / 2;
    }
    if (reached != start) {
      if (known.compare_exchange_strong(start, reached)) return reached;
    } else if (std::exchange(start, known.load(std::memory_order_acquire)) == start) {
      return start;
    }
  }
}

}  // namespace forebay::detail
