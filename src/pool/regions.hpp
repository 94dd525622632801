#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <map>
#include <memory>

#include "base/thread_state.hpp"
#include "pool/region.hpp"

namespace forebay::detail {

/// A pool's regions. The pool's lock guards every member but where noted.
class Regions {
 public:
  using ByBase = std::map<Address, std::unique_ptr<Region>>;

  /// A copy of what a free needs from the main slab region, which saves a load. It is set once, `bytes` last.
  struct SlabWindow {
    Relaxed<Address> base{};
    std::atomic<std::size_t> bytes{};
    const std::atomic<std::uintptr_t>* entries{};
  };

  Regions(DeviceState& device, MemoryKind memory) : owner_{device, memory, {}} {}

  void set_keeper(std::weak_ptr<BlockKeeper> keeper) noexcept { owner_.keeper = std::move(keeper); }

  /// Adds a region. The first of each kind that `may_be_main` becomes the main one: it lasts as long as the
  /// pool, and is found without the address map.
  Region& add(Heap& heap, RegionKind kind, Address base, std::size_t bytes, bool may_be_main);
  /// The results of these two must be kept until an RCU grace period has passed.
  [[nodiscard]] std::unique_ptr<Region> remove(const Region& region) noexcept;
  [[nodiscard]] ByBase remove_all() noexcept;

  /// These two need no lock. Empty or null if there is none yet.
  [[nodiscard]] const SlabWindow& slab_window() const noexcept { return slab_window_; }
  [[nodiscard]] Region* main(RegionKind kind) const noexcept { return main_[static_cast<int>(kind)].load(); }

  /// Null for an address that is not this pool's.
  [[nodiscard]] Region* find(Address address) const noexcept {
    const RcuReadLock rcu{this_thread()};
    AddressOwner* const owner = owner_of(address);
    return owner != nullptr && owner->identity == &owner_ ? static_cast<Region*>(owner) : nullptr;
  }

  /// A copy of the main block region's table, which saves a load.
  [[nodiscard]] const BlockTable& block_table() const noexcept { return block_table_; }
  [[nodiscard]] bool in_main_blocks(Address address) const noexcept {
    return address - block_table_.base < main_block_bytes_;
  }

  /// For an address that is known to be this pool's.
  [[nodiscard]] Region& of_slab(Address address) const noexcept {
    return of(main(RegionKind::slabs), address);
  }
  [[nodiscard]] Region& of_block(Address address) const noexcept {
    return of(main(RegionKind::blocks), address);
  }

  [[nodiscard]] const BlockTable& table_of(Address address) const noexcept {
    if (in_main_blocks(address)) [[likely]]
      return block_table_;
    return of(nullptr, address).table();
  }

  /// Notes that a region has memory up to `end`.
  void extend_use(Region& region, Address end) noexcept;
  [[nodiscard]] std::size_t metadata_bytes() const noexcept { return metadata_bytes_; }
  [[nodiscard]] const ByBase& all() const noexcept { return regions_; }

 private:
  static Region& of(Region* likely, Address address) noexcept {
    if (likely != nullptr && likely->contains(address)) [[likely]]
      return *likely;
    return *static_cast<Region*>(owner_of(address));
  }
  /// Undoes all of `add` but the entry in `regions_`.
  void withdraw(const Region& region) noexcept;

  SlabWindow slab_window_;
  BlockTable block_table_;
  std::size_t main_block_bytes_{};
  std::array<std::atomic<Region*>, 3> main_{};  // By kind.
  RegionOwner owner_;
  ByBase regions_;
  std::size_t metadata_bytes_{};
};

}  // namespace forebay::detail
