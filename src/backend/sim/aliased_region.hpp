#pragma once

#include <cstddef>
#include <optional>

#include "base/span.hpp"

namespace forebay::detail {

/// Memory at two addresses: the device's, which are inaccessible unless opened, and an alias that copies use.
/// A plain value. Its members take spans of device addresses, in whole system pages.
class AliasedRegion {
 public:
  /// Nothing is committed yet. Empty when the system refuses.
  [[nodiscard]] static std::optional<AliasedRegion> create(std::size_t bytes, std::size_t alignment) noexcept;
  void destroy() const noexcept;

  [[nodiscard]] Span span() const noexcept { return span_; }
  [[nodiscard]] void* alias_of(Address address) const noexcept {
    return pointer_to(alias_ + (address - span_.begin));
  }

  /// Makes the alias usable; false when the system refuses.
  [[nodiscard]] bool commit(Span part) const noexcept;
  void decommit(Span part) const noexcept;
  /// Frees the memory, and leaves it usable.
  void discard(Span part) const noexcept;

  void open(Span part) const noexcept;
  void close(Span part) const noexcept;

  /// For a forked child: keeps the address ranges reserved, but unmaps the memory that it would share with
  /// its parent.
  void disown() const noexcept;

 private:
  AliasedRegion(Span span, Address alias) noexcept : span_{span}, alias_{alias} {}

  Span span_;
  Address alias_;
};

}  // namespace forebay::detail
