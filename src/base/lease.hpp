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

class LeasableCount;

/// The references that one thread has taken to one object.
class alignas(cache_line_bytes) Lease {
 public:
  /// Each kind has places of its own in a thread's table, so that a buffer's two never compete.
  enum class Kind : std::uint8_t { pool, stream };

  /// Drops one, on any thread. True if it has become a plain reference, which the caller must release.
  [[nodiscard]] bool hand_back(ThreadState& thread) noexcept {
    {
      const ReadSection section{thread};
      if (holder_.load() == &thread) [[likely]] {
        --own_;
        return false;
      }
    }
    return subtract(1);
  }

 private:
  friend LeasableCount;

  /// Keeps `rest_` from reaching 0 before `own_` has been added to it.
  static constexpr std::size_t unsettled = SIZE_MAX / 2;

  Lease(const LeasableCount& of, ThreadState& holder, std::atomic<Lease*>& place) noexcept
      : of_{of}, holder_{&holder}, place_{place} {}

  /// True if none is left, and the lease is gone.
  [[nodiscard]] bool subtract(std::size_t amount) noexcept;

  const LeasableCount& of_;
  /// Null once it is recalled. Until then the holder alone touches `own_`, inside a `ReadSection`.
  std::atomic<ThreadState*> holder_;
  std::size_t own_{};
  std::atomic<std::size_t> rest_{unsettled};
  std::atomic<Lease*>& place_;
  Lease* next_{};
};

/// A `ReferenceCount` that also gives leases. It starts at 1. A recalled lease holds one plain reference.
class LeasableCount {
 public:
  void retain() noexcept { count_.fetch_add(1, std::memory_order_relaxed); }
  /// Fails once the last reference has gone. What it gives must not be used to take a lease.
  [[nodiscard]] bool try_retain() noexcept;
  /// True for the last reference of either sort. Not for use inside a `ReadSection`.
  [[nodiscard]] bool release() noexcept;

  /// For a caller that holds a plain reference. Null if the new one is plain too.
  [[nodiscard]] Lease* retain_on_lease(ThreadState& thread, Lease::Kind kind) noexcept {
    const std::size_t pair = hashed_index(address_of(this), 32) % (thread.leases.size() / 2);
    std::atomic<Lease*>& place = thread.leases[2 * pair + static_cast<std::size_t>(kind)];
    {
      const ReadSection section{thread};
      if (Lease* const lease = place.load(); lease != nullptr && &lease->of_ == this) [[likely]] {
        ++lease->own_;
        return lease;
      }
    }
    retain();
    // A place is never taken from another object, or a thread that uses many would do little else.
    if (place.load() == nullptr) grant(thread, place);
    return nullptr;
  }

 private:
  /// Does nothing if the host has no memory.
  void grant(ThreadState& thread, std::atomic<Lease*>& place) noexcept;
  void recall_leases() noexcept;

  std::atomic<std::size_t> count_{1};
  std::atomic<Lease*> leases_{};
};

}  // namespace forebay::detail
