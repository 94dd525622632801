#pragma once

#include <cstddef>
#include <optional>

#include "base/extents.hpp"

namespace forebay::detail {

/// Memory at two addresses: the device's, which are inaccessible unless opened, and an alias that copies use.
/// A plain value. Its members take extents of device addresses, in whole system pages.
class AliasedRegion {
 public:
  /// Nothing is committed yet. Empty when the system refuses.
  [[nodiscard]] static std::optional<AliasedRegion> create(std::size_t bytes, std::size_t alignment) noexcept;
  void destroy() const noexcept;

  [[nodiscard]] Extent extent() const noexcept { return extent_; }
  [[nodiscard]] void* alias_of(Address address) const noexcept {
    return pointer_to(alias_ + (address - extent_.start));
  }

  /// Makes the alias usable; false when the system refuses.
  [[nodiscard]] bool commit(Extent part) const noexcept;
  void decommit(Extent part) const noexcept;
  /// Frees the memory, and leaves it usable.
  void discard(Extent part) const noexcept;

  void open(Extent part) const noexcept;
  void close(Extent part) const noexcept;

  /// Keeps the addresses and cuts them off from the memory, which a forked child shares with its parent.
  void disown() const noexcept;

 private:
  AliasedRegion(Extent extent, Address alias) noexcept : extent_{extent}, alias_{alias} {}

  Extent extent_;
  Address alias_;
};

}  // namespace forebay::detail
