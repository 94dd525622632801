#pragma once

#include <cstddef>
#include <optional>

#include "pool/pending_frees.hpp"
#include "pool/regions.hpp"

namespace forebay::detail {

/// A block that the user has, large or small. It needs the pool's lock; even so, a racing free can take a
/// small one through its thread's cache.
class LiveBlock {
 public:
  /// The block whose requested bytes include the address.
  [[nodiscard]] static std::optional<LiveBlock> find(const Regions& regions, Address address) noexcept;

  [[nodiscard]] Address base() const noexcept { return base_; }
  /// Where its memory starts: before `base` if it has a front guard.
  [[nodiscard]] Address start() const noexcept { return base_ - parts_.region->front_guard(flags_); }
  [[nodiscard]] std::size_t charged() const noexcept { return charged_; }
  [[nodiscard]] std::size_t requested() const noexcept {
    return parts_.block != nullptr ? std::size_t{parts_.block->requested} : word_.requested();
  }
  [[nodiscard]] BlockFlags flags() const noexcept { return flags_; }
  [[nodiscard]] const Freed& parts() const noexcept { return parts_; }

  /// No flags mean that it is no longer the user's. False if a racing free came first.
  [[nodiscard]] bool set_flags(BlockFlags flags) noexcept;
  /// On a copy made before a free that then failed: makes the block the user's again.
  void restore() const noexcept;

 private:
  Freed parts_;
  Address base_{};
  std::size_t charged_{};
  BlockFlags flags_{};
  SlotWord word_{};
};

}  // namespace forebay::detail
