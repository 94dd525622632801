#include "pool/retention.hpp"

#include "base/fail.hpp"
#include "base/fork.hpp"
#include "base/virtual_memory.hpp"
#include "pool/pool_state.hpp"

namespace forebay::detail {
namespace {

// Memory that is needed again only after this long is cheap to fault in again, relative to the interval.
constexpr std::chrono::seconds longest_loop{60};
// The queue also tries its tasks at every synchronisation.
constexpr std::chrono::milliseconds review_interval{15};
// Under `ulimit -d` the floor is capped, since the rest of the process would be refused memory before its
// growth could be seen.
constexpr std::size_t share_of_data_limit = 8;

std::size_t less(std::size_t bytes, std::size_t taken) noexcept {
  return bytes - std::min(bytes, taken);
}

}  // namespace

void Retention::after_trim(std::size_t released) noexcept {
  released_ += released;
  if (released != 0) {
    released_at_ = Clock::now();
    others_at_release_ = others();
  }
  start_timer();
}

void Retention::after_growth(std::size_t bytes, std::size_t reserved) noexcept {
  if (reserved > 2 * spare_bytes) start_timer();
  if (released_ != 0 && Clock::now() - released_at_ > longest_loop) released_ = 0;
  if (released_ == 0) return;
  floor_ = std::min(reserved - less(bytes, released_), data_limit() / share_of_data_limit);
  released_ = less(released_, bytes);
  if (std::exchange(expired_, false)) period_ = std::min<Clock::duration>(2 * period_, longest_loop);
  start_timer();
}

// The timer lowers the floor. It also trims what pending frees and the last frees of a long series leave
// idle, since no later free may come.
void Retention::start_timer() noexcept {
  // A forked child has the task, but no thread until something is queued.
  if (std::exchange(timed_at_depth_, fork_depth()) == fork_depth() && timed_) return;
  timed_ = pool_.shared_from_this();
  period_end_ = Clock::now() + period_;
  others_ = others_lately_ = others();
  defer(*this);
}

std::size_t Retention::others() const noexcept {
  const Footprint all = process_footprint();
  return less(all.data_bytes + all.shared_bytes, pool_.supply().pages.reserved_bytes());
}

bool Retention::review(Clock::time_point now) noexcept {
  const std::size_t others = this->others();
  // Memory that the rest of the process has taken meanwhile was worth releasing, so it is no evidence of a
  // loop.
  released_ = less(released_, less(others, others_at_release_));
  others_at_release_ = std::max(others_at_release_, others);
  others_lately_ = std::max(others_lately_, others);
  if (others > others_ + spare_bytes) {
    floor_ = less(floor_, others - std::exchange(others_, others));
    return true;
  }
  if (now < period_end_) return false;
  period_end_ = now + period_;
  others_ = std::exchange(others_lately_, others);
  std::size_t used = period_peak_;
  period_peak_ = 0;
  // Queried only if needed, since taking the pool's lock from this thread revokes its bias.
  if (used <= floor_ / 2) used = std::max<std::size_t>(used, pool_.storage().usage().bytes);
  if (floor_ != 0 && used > floor_ / 2) return false;
  expired_ |= floor_ != 0;
  floor_ = std::min<std::size_t>(floor_, used);
  return true;
}

bool Retention::try_finish() noexcept {
  Mutex& mutex = pool_.supply().pages.mutex;
  const Clock::time_point now = Clock::now();
  if (now < next_review_ || !mutex.try_lock()) return false;
  next_review_ = now + review_interval;
  const bool gone = pool_.supply().pages.reserved_bytes() == 0;
  bool last = gone || (now >= period_end_ && floor_ == 0);
  const bool due = !gone && review(now);
  mutex.unlock();
  if (due) {
    succeeds([&] {
      pool_.storage().poll(pool_.storage().pending_marks());
      last &= pool_.storage().pending_marks().empty();
    });
    pool_.trim_thoroughly();
  }
  if (!last) return false;

  std::shared_ptr<PoolState> pool;
  const Locked supplying{mutex};
  // The pool may have grown meanwhile.
  if (pool_.supply().pages.reserved_bytes() == 0 || floor_ == 0) pool.swap(timed_);
  return pool != nullptr;
}

}  // namespace forebay::detail
