#pragma once

#include <cstddef>
#include <memory>

#include "base/sanitizers.hpp"
#include "pool/arena.hpp"
#include "pool/observer.hpp"
#include "pool/pool_lock.hpp"
#include "pool/regions.hpp"
#include "pool/slabs.hpp"

namespace forebay::detail {

/// What is fixed about a pool's memory.
struct Traits {
  bool paged{};  ///< It grows by pages; otherwise by whole driver allocations.
  bool exact{};
  /// The driver orders access by allocation, so a segment changes stream only when it is empty.
  bool bound{};
  /// The CPU writes it, so even the freeing stream must wait for a free to complete.
  bool cpu_written{};
  /// AddressSanitizer is running, and CPU code can touch these addresses.
  bool poisoned{};
  std::size_t alignment{};
};

/// The memory that a pool holds from its driver. `lock` guards all of it, and the rest of the pool's
/// metadata; it is never held across a driver call.
struct Storage {
  Storage(DeviceState& device, MemoryKind memory, const Traits& fixed)
      : traits{fixed},
        regions{device, memory},
        blocks{Arena::Rules{fixed.exact, fixed.bound}},
        slab_space{Arena::Rules{false, fixed.bound}} {}

  [[nodiscard]] Arena& arena_of(RegionKind kind) noexcept {
    return kind == RegionKind::slabs ? slab_space : blocks;
  }

  /// Enters a reservation or a segment in `regions` and its arena, or in neither. It comes back whole and
  /// taken.
  [[nodiscard]] Block* add_region(RegionKind kind, Address base, std::size_t bytes, bool reservation) {
    arena_of(kind).prepare(ready_lane);
    regions.add(kind, base, bytes, reservation);
    return arena_of(kind).add_region(base, bytes);
  }

  void poison(Address address, std::size_t bytes) const noexcept {
    if (traits.poisoned) [[unlikely]]
      detail::poison(address, bytes);
  }
  void unpoison(Address address, std::size_t bytes) const noexcept {
    if (traits.poisoned) detail::unpoison(address, bytes);
  }

  void add_reserved(std::size_t bytes) noexcept {
    reserved_bytes += bytes;
    peak_reserved_bytes = std::max(peak_reserved_bytes, reserved_bytes);
    if (observer && bytes != 0) observer->on_reserved(reserved_bytes);
  }
  void remove_reserved(std::size_t bytes) noexcept {
    reserved_bytes -= bytes;
    if (observer && bytes != 0) observer->on_reserved(reserved_bytes);
  }

  // Threads that use their caches read these, so they keep off the lock's cache line.
  const Traits traits;
  Regions regions;

  PoolLock lock;
  std::size_t reserved_bytes{};
  std::size_t peak_reserved_bytes{};
  Arena blocks;
  Arena slab_space;
  Slabs slabs{regions};
  /// Set before the pool is handed out, and only if it is `watched`.
  std::unique_ptr<PoolObserver> observer;
};

}  // namespace forebay::detail
