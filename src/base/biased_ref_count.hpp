#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/bytes.hpp"
#include "base/hash.hpp"
#include "base/thread_state.hpp"

// Every buffer keeps its pool and its stream alive. As plain counts that is four atomic instructions, most of
// a buffer's cost, on lines that all threads want. So a thread counts its own on a lease, with plain stores,
// and whoever drops the last plain reference pays to add the leases up.
namespace forebay::detail {

class BiasedRefCount;

/// The references that one thread has taken to one object.
class alignas(cache_line_bytes) LocalRefCount {
 public:
  /// Each kind has places of its own in a thread's table, so that a buffer's two never compete.
  enum class Kind : std::uint8_t { pool, stream };

  /// Drops one, on any thread. True if it has become a plain reference, which the caller must release.
  [[nodiscard]] bool release_local(ThreadState& thread) noexcept {
    {
      const RcuReadLock rcu{thread};
      if (holder_.load() == &thread) [[likely]] {
        --local_;
        return false;
      }
    }
    return subtract(1);
  }

 private:
  friend BiasedRefCount;

  /// Keeps `shared_` from reaching 0 before `local_` has been added to it.
  static constexpr std::size_t unmerged_bias = SIZE_MAX / 2;

  LocalRefCount(const BiasedRefCount& counter, ThreadState& holder,
                std::atomic<LocalRefCount*>& slot) noexcept
      : counter_{counter}, holder_{&holder}, slot_{slot} {}

  /// True if none is left, and the lease is gone.
  [[nodiscard]] bool subtract(std::size_t amount) noexcept;

  const BiasedRefCount& counter_;
  /// Null once it is recalled. Until then the holder alone touches `local_`, inside a `RcuReadLock`.
  std::atomic<ThreadState*> holder_;
  std::size_t local_{};
  std::atomic<std::size_t> shared_{unmerged_bias};
  std::atomic<LocalRefCount*>& slot_;
  LocalRefCount* next_{};
};

/// A `ReferenceCount` that also gives leases. It starts at 1. A recalled lease holds one plain reference.
class BiasedRefCount {
 public:
  void retain() noexcept { count_.fetch_add(1, std::memory_order_relaxed); }
  /// Fails once the last reference has gone. What it gives must not be used to take a lease.
  [[nodiscard]] bool try_retain() noexcept;
  /// True for the last reference of either sort. Not for use inside a `RcuReadLock`.
  [[nodiscard]] bool release() noexcept;

  /// For a caller that holds a plain reference. Null if the new one is plain too.
  [[nodiscard]] LocalRefCount* retain_biased(ThreadState& thread, LocalRefCount::Kind kind) noexcept {
    const std::size_t pair = hashed_index(address_of(this), 32) % (thread.local_counts.size() / 2);
    std::atomic<LocalRefCount*>& slot = thread.local_counts[2 * pair + static_cast<std::size_t>(kind)];
    {
      const RcuReadLock rcu{thread};
      if (LocalRefCount* const local_count = slot.load();
          local_count != nullptr && &local_count->counter_ == this) [[likely]] {
        ++local_count->local_;
        return local_count;
      }
    }
    retain();
    // A place is never taken from another object, or a thread that uses many would do little else.
    if (slot.load() == nullptr) grant(thread, slot);
    return nullptr;
  }

 private:
  /// Does nothing if the host has no memory.
  void grant(ThreadState& thread, std::atomic<LocalRefCount*>& slot) noexcept;
  void revoke_local_counts() noexcept;

  std::atomic<std::size_t> count_{1};
  std::atomic<LocalRefCount*> local_counts_{};
};

}  // namespace forebay::detail
