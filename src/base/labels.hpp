#pragma once

#include <atomic>
#include <compare>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

// The table of interned labels, which mark-and-sweep collection keeps bounded. A label lives while a root
// refers to it or a `HeldLabel` holds it, and permanently once its text has been handed out. The roots are
// the labels of threads, of buffer records and of blocks. They are scanned in that order, which is the order
// in which a label passes between them, so a label in transit is not missed.
namespace forebay::detail {

/// 0 is the empty label.
using LabelId = std::uint32_t;

/// Sets a thread's label or a buffer record's, which a sweep may be reading.
inline void set_root(LabelId& root, LabelId id) noexcept {
  std::atomic_ref{root}.store(id, std::memory_order_release);
}

[[nodiscard]] inline LabelId read_root(LabelId& root) noexcept {
  return std::atomic_ref{root}.load(std::memory_order_acquire);
}

/// Interns `label` and stores its id in `root`. It may sweep, so the caller must hold no lock. Throws
/// `std::bad_alloc`, with nothing changed.
void intern_label(std::string_view label, LabelId& root);

/// Adds the labels of the roots that higher layers own. Nothing is swept until there is such a function.
using LabelRoots = void (*)(std::vector<LabelId>& labels);
/// Returns the previous function.
LabelRoots set_label_roots(LabelRoots roots) noexcept;

// The next two return null-terminated text. The label must be in use, or have been read from a block under a
// `BorrowedLabels`, an `RcuReadLock` or the pool's lock that the caller still holds.

/// Pins the text for the life of the process, or of the thread's `BorrowedLabels` if it has one.
[[nodiscard]] std::string_view label_text(LabelId id) noexcept;
/// Does not pin the text, so the caller must copy it at once.
[[nodiscard]] std::string_view peek_label(LabelId id) noexcept;

/// Returns 0 for a label that has been collected. These two neither lock nor allocate, so they are
/// async-signal-safe.
[[nodiscard]] LabelId hold_label(LabelId id) noexcept;
void release_label(LabelId id) noexcept;

/// A counted reference to a label, for holders that are not roots.
class HeldLabel {
 public:
  HeldLabel() = default;
  explicit HeldLabel(LabelId id) noexcept : id_{id != 0 ? hold_label(id) : 0} {}
  /// As `intern_label`.
  explicit HeldLabel(std::string_view label);
  HeldLabel(const HeldLabel& other) noexcept : HeldLabel{other.id_} {}
  HeldLabel(HeldLabel&& other) noexcept : id_{other.detach()} {}
  HeldLabel& operator=(HeldLabel other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~HeldLabel() {
    if (id_ != 0) release_label(id_);
  }

  auto operator<=>(const HeldLabel&) const = default;

  [[nodiscard]] LabelId id() const noexcept { return id_; }
  /// The caller must then release it.
  [[nodiscard]] LabelId detach() noexcept { return std::exchange(id_, 0); }

 private:
  LabelId id_{};
};

/// Gives a root another label for a while.
class LabelOverride {
 public:
  LabelOverride(LabelId& root, LabelId id) noexcept : root_{root}, outer_{root} { set_root(root, id); }
  LabelOverride(const LabelOverride&) = delete;
  LabelOverride& operator=(const LabelOverride&) = delete;
  ~LabelOverride() { set_root(root_, outer_.id()); }

 private:
  LabelId& root_;
  const HeldLabel outer_;
};

}  // namespace forebay::detail
