#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "pool/arena.hpp"
#include "pool/regions.hpp"
#include "pool/slab.hpp"

namespace forebay::detail {

struct SlabDeleter {
  void operator()(Slab* slab) const noexcept;
};

/// The metadata of released slabs, which must be kept until an RCU grace period has passed.
class SlabRecords {
 public:
  SlabRecords() = default;
  SlabRecords(const SlabRecords&) = delete;
  SlabRecords& operator=(const SlabRecords&) = delete;
  ~SlabRecords() {
    while (first_ != nullptr) SlabDeleter{}(pop());
  }

  [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
  void push(Slab* slab) noexcept { slab->next = std::exchange(first_, slab); }
  [[nodiscard]] Slab* pop() noexcept { return std::exchange(first_, first_->next); }

 private:
  Slab* first_{};
};

/// The small blocks that no thread has cached, slab by slab. The pool's lock guards it.
///
/// `home` is null unless the memory is stream-bound, in which case each stream has slabs of its own.
class Slabs {
 public:
  explicit Slabs(const Regions& regions) noexcept : regions_{regions} {}

  /// Up to `most` slots of the slabs that exist.
  [[nodiscard]] SlotList take(SizeClass size_class, const Timeline* home, std::uint32_t most) noexcept;
  /// False unless the slot is in its slab's list.
  [[nodiscard]] bool take(const Slot& slot, Slab& slab) noexcept;
  /// Makes a slab of a taken block.
  void add(Block* block, SizeClass size_class, Timeline* home);
  void put(Slot* slot, Slab& slab) noexcept;
  void put(SlotList slots) noexcept;

  /// Empty slabs keep their class until this hands their blocks to `receive`, with their last free.
  void release_empty(const std::function<void(Block*, Mark)>& receive);
  void take_released(SlabRecords& records) noexcept;
  [[nodiscard]] std::size_t released_count() const noexcept { return released_count_; }

  [[nodiscard]] std::size_t slot_count() const noexcept { return slot_count_; }
  [[nodiscard]] std::size_t metadata_bytes() const noexcept;
  /// Whether `take` can reach the slab.
  [[nodiscard]] bool lists(const Slab& slab) const noexcept;

 private:
  using Heads = std::array<Slab*, class_count>;

  [[nodiscard]] static std::size_t set_of(const Timeline* home) noexcept {
    return home != nullptr ? home->index() : 0;
  }
  Slab*& head_of(const Slab& slab) noexcept { return (*sets_[set_of(slab.home)])[slab.size_class]; }
  void link(Slab& slab) noexcept;
  void unlink(Slab& slab) noexcept;
  void note_emptied(Slab& slab) noexcept;

  const Regions& regions_;
  std::vector<std::unique_ptr<Heads>> sets_;
  Slab* emptied_{};  // Slabs that have been empty since the last `release_empty`. They may be in use again.
  SlabRecords released_;
  std::size_t released_count_{};
  std::size_t record_bytes_{};
  std::size_t slot_count_{};
};

}  // namespace forebay::detail
