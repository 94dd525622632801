#pragma once

#include "base/sanitizers.hpp"
#include "pool/arena.hpp"
#include "pool/settings.hpp"
#include "pool/slabs.hpp"

namespace forebay::detail {

/// A heap's state in its group's sleep. Unless it is awake, it serves no request, and only the group may
/// change its pages and holes.
enum class SleepState : std::uint8_t {
  awake,
  draining,  ///< Queued work may still use it.
  asleep,
};

/// The part of a `Heap` that places blocks. `PendingFrees` returns freed blocks to it.
struct Arenas {
  Arenas(const Traits& fixed, const Regions& of_pool) noexcept : traits{fixed}, regions{of_pool} {}

  [[nodiscard]] Arena& arena_of(RegionKind kind) noexcept {
    return kind == RegionKind::slabs ? slab_space : blocks;
  }
  [[nodiscard]] bool awake() const noexcept { return sleep_state == SleepState::awake; }
  void poison(Address address, std::size_t bytes) const noexcept {
    if (traits.poisoned && awake()) [[unlikely]]
      detail::poison(address, bytes);
  }

  const Traits traits;
  const Regions& regions;
  Arena blocks{{traits.exact, traits.stream_bound}};
  Arena slab_space{{false, traits.stream_bound}};
  Slabs slabs{regions};
  /// Its pages never move, because work that Forebay cannot see, such as a graph's, uses its free blocks too.
  /// Its slabs keep their size class, so any block that it has held can be allocated again at the same
  /// address.
  bool pinned{};
  Relaxed<SleepState> sleep_state{};  ///< Lookups read it without the pool's lock.
};

}  // namespace forebay::detail
