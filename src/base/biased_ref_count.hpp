#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/bytes.hpp"
#include "base/hash.hpp"
#include "base/thread_state.hpp"

// Biased reference counting.
//
// Every buffer keeps its pool and its stream alive. With ordinary atomic counts that takes four atomic
// instructions on contended cache lines, which would be most of a buffer's cost. So each thread counts its
// own references in a `LocalRefCount`, with plain stores under an `RcuReadLock`. A reference that is dropped
// by another thread is subtracted from that local count's atomic half instead.
//
// The object's shared count cannot reach 0 while any local count exists, so local counts need not be summed
// until the last shared reference is about to go. The thread that drops it revokes them: it clears each one's
// holder and waits for an RCU grace period, after which no thread writes a plain half. It then merges each
// plain half into its atomic half. Until then the atomic half carries a large offset, so that early
// decrements cannot bring it to 0. A merged count that is not 0 holds one shared reference, which the thread
// that brings it to 0 releases. Exactly one release is therefore the last.
namespace forebay::detail {

class BiasedRefCount;

/// The references that one thread has taken to one object.
class alignas(cache_line_bytes) LocalRefCount {
 public:
  /// Each kind has its own slots in a thread's table, so that a buffer's two references never collide.
  enum class Kind : std::uint8_t { pool, stream };

  /// Drops one reference, on any thread. Returns true if the caller must now release a shared reference.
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

  /// Returns true if no reference is left, in which case this object has been deleted.
  [[nodiscard]] bool subtract(std::size_t amount) noexcept;

  const BiasedRefCount& counter_;
  /// Null once revoked. Until then only the holder touches `local_`, under an `RcuReadLock`.
  std::atomic<ThreadState*> holder_;
  std::size_t local_{};
  std::atomic<std::size_t> shared_{unmerged_bias};
  std::atomic<LocalRefCount*>& slot_;
  LocalRefCount* next_{};
};

/// A reference count that threads can also increment locally. It starts at 1.
class BiasedRefCount {
 public:
  void retain() noexcept { count_.fetch_add(1, std::memory_order_relaxed); }
  /// Fails once the last reference has gone. The reference that it gives must not be used for
  /// `retain_biased`.
  [[nodiscard]] bool try_retain() noexcept;
  /// Returns true for the last reference, shared or local. It must not be called under an `RcuReadLock`.
  [[nodiscard]] bool release() noexcept;

  /// Adds a reference, for a caller that holds a shared one. Returns null if the new reference is shared too.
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
    // A slot is never taken from another object, or a thread that uses many objects would thrash.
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
