#include "base/biased_ref_count.hpp"

#include <utility>

#include "base/assert.hpp"
#include "base/fail.hpp"

namespace forebay::detail {

bool LocalRefCount::subtract(std::size_t amount) noexcept {
  if (shared_.fetch_sub(amount, std::memory_order_acq_rel) != amount) return false;
  delete this;
  return true;
}

bool BiasedRefCount::try_retain() noexcept {
  std::size_t seen = count_.load(std::memory_order_relaxed);
  while (seen != 0 && !count_.compare_exchange_weak(seen, seen + 1, std::memory_order_relaxed)) {
  }
  return seen != 0;
}

// The shared count never reaches 0 while a local count exists, so the holder of a local reference may
// `retain`.
bool BiasedRefCount::release() noexcept {
  FOREBAY_ASSERT(current_thread == nullptr || current_thread->in_rcu_read.load() == 0);
  for (;;) {
    std::size_t seen = count_.load();
    FOREBAY_ASSERT(seen != 0);
    if (seen == 1 && local_counts_.load() != nullptr) {
      revoke_local_counts();
    } else if (count_.compare_exchange_weak(seen, seen - 1)) {
      return seen == 1;
    }
  }
}

void BiasedRefCount::grant(ThreadState& thread, std::atomic<LocalRefCount*>& slot) noexcept {
  succeeds([&] {
    auto* const local_count = new LocalRefCount{*this, thread, slot};
    slot = local_count;
    local_count->next_ = local_counts_.load();
    while (!local_counts_.compare_exchange_weak(local_count->next_, local_count)) {
    }
  });
}

void BiasedRefCount::revoke_local_counts() noexcept {
  LocalRefCount* next = local_counts_.exchange(nullptr);
  bool all_own = true;
  for (LocalRefCount* each = next; each != nullptr; each = each->next_) {
    each->slot_ = nullptr;
    if (each->holder_.exchange(nullptr) != current_thread) all_own = false;
  }
  if (!all_own) rcu_synchronize();
  while (next != nullptr) {
    LocalRefCount& local_count = *std::exchange(next, next->next_);
    // Retained first, since another thread may release it as soon as the local count is merged.
    retain();
    if (local_count.subtract(LocalRefCount::unmerged_bias - local_count.local_)) --count_;
  }
}

}  // namespace forebay::detail
