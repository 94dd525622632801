#pragma once

#include <cstddef>
#include <optional>

#include "pool/pending_frees.hpp"
#include "pool/regions.hpp"

namespace forebay::detail {

/// An allocated block, large or small. It needs the pool's lock. Even then, a racing free can take a small
/// block through its thread cache.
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

  /// Setting 0 marks the block as freed. Returns false if a racing free came first.
  [[nodiscard]] bool set_flags(BlockFlags flags) noexcept;
  /// Marks the block as allocated again after a failed free. It is called on a copy that was made before that
  /// free.
  void restore() const noexcept;

 private:
  Freed parts_;
  Address base_{};
  std::size_t charged_{};
  BlockFlags flags_{};
  SlotWord word_{};
};

}  // namespace forebay::detail
