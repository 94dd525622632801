#include "pool/slabs.hpp"

#include <new>

namespace forebay::detail {
namespace {

constexpr std::align_val_t record_alignment{alignof(Slab)};

std::size_t record_bytes(SizeClass size_class) noexcept {
  return sizeof(Slab) + class_info[size_class].slots * sizeof(Slot);
}

bool is_empty(const Slab& slab) noexcept {
  return slab.free.count == class_info[slab.size_class].slots;
}

}  // namespace

void SlabDeleter::operator()(Slab* slab) const noexcept {
  operator delete(slab, record_alignment);
}

SlotList Slabs::take(SizeClass size_class, const Timeline* home, std::uint32_t most) noexcept {
  SlotList taken;
  const std::size_t set = set_of(home);
  if (set >= sets_.size() || !sets_[set]) return taken;
  while (Slab* slab = (*sets_[set])[size_class]) {
    while (slab->free.count != 0 && taken.count < most) taken.push(slab->free.pop());
    if (slab->free.count != 0) break;
    unlink(*slab);
  }
  return taken;
}

bool Slabs::take(const Slot& slot, Slab& slab) noexcept {
  Slot* before = nullptr;
  for (Slot* each = slab.free.head; each != &slot; before = std::exchange(each, each->next)) {
    if (each == nullptr) return false;
  }
  Slot* const after = slot.next;
  if (before != nullptr) {
    before->next = after;
  } else {
    slab.free.head = after;
  }
  if (--slab.free.count == 0) unlink(slab);
  return true;
}

void Slabs::add(Block* block, SizeClass size_class, Timeline* home) {
  const std::size_t set = set_of(home);
  if (set >= sets_.size()) sets_.resize(set + 1);
  if (!sets_[set]) sets_[set] = std::make_unique<Heads>();

  const ClassInfo& info = class_info[size_class];
  auto* slab = new (operator new(record_bytes(size_class), record_alignment)) Slab{};
  slab->block = block;
  // Only for LeakSanitizer, which cannot follow a table's entry to a slab that has no free slot.
  block->owner.set(slab);
  slab->home = home;
  slab->size_class = size_class;
  block->sequence = 0;
  for (std::size_t index = info.slots; index-- > 0;) {
    slab->free.push(new (slab->slots() + index) Slot{block->address + index * info.bytes, {}});
  }
  link(*slab);
  note_emptied(*slab);
  record_bytes_ += record_bytes(size_class);
  slot_count_ += info.slots;
  regions_.of_slab(block->address).set_slab(block->address, slab);
}

void Slabs::put(Slot* slot, Slab& slab) noexcept {
  FOREBAY_ASSERT(!is_empty(slab) && slot->address() - slab.block->address < slab_bytes);
  if (slab.free.count == 0) link(slab);
  slab.free.push(slot);
  if (is_empty(slab)) note_emptied(slab);
}

void Slabs::put(SlotList slots) noexcept {
  while (slots.count != 0) {
    Slot* const slot = slots.pop();
    put(slot, *regions_.of_slab(slot->address()).slot_at(slot->address()).slab);
  }
}

void Slabs::release_empty(const std::function<void(Block*, Mark)>& receive) {
  while (Slab* slab = emptied_) {
    if (is_empty(*slab)) {
      const Address address = slab->block->address;
      receive(slab->block, {slab->home, slab->block->sequence});
      regions_.of_slab(address).set_slab(address, nullptr);
      unlink(*slab);
      released_.push(slab);
      ++released_count_;
      slot_count_ -= slab->free.count;
    }
    emptied_ = slab->next_emptied;
    slab->listed_as_emptied = false;
  }
}

void Slabs::take_released(SlabRecords& records) noexcept {
  for (; released_count_ != 0; --released_count_) {
    Slab* const slab = released_.pop();
    record_bytes_ -= record_bytes(slab->size_class);
    records.push(slab);
  }
}

std::size_t Slabs::metadata_bytes() const noexcept {
  std::size_t bytes = record_bytes_;
  for (const auto& each : sets_) bytes += sizeof(each) + (each ? sizeof(Heads) : 0);
  return bytes;
}

bool Slabs::lists(const Slab& slab) const noexcept {
  const Slab* const from =
      slab.previous != nullptr ? slab.previous->next : (*sets_[set_of(slab.home)])[slab.size_class];
  return from == &slab;
}

void Slabs::link(Slab& slab) noexcept {
  Slab*& head = head_of(slab);
  slab.previous = nullptr;
  slab.next = head;
  if (head != nullptr) head->previous = &slab;
  head = &slab;
}

void Slabs::unlink(Slab& slab) noexcept {
  (slab.previous != nullptr ? slab.previous->next : head_of(slab)) = slab.next;
  if (slab.next != nullptr) slab.next->previous = slab.previous;
  slab.previous = nullptr;
}

void Slabs::note_emptied(Slab& slab) noexcept {
  if (slab.listed_as_emptied) return;
  slab.listed_as_emptied = true;
  slab.next_emptied = emptied_;
  emptied_ = &slab;
}

}  // namespace forebay::detail
