#include "check/diagnosis.hpp"

#include <algorithm>
#include <charconv>

#include "base/thread_state.hpp"
#include "check/ledger.hpp"
#include "pool/region.hpp"

namespace forebay::detail {
namespace {

using Cause = Diagnosis::Cause;

constexpr int hexadecimal = 16;

BlockFacts facts_of(const FoundBlock& found, const Region& region) noexcept {
  const Span data{found.base, found.base + found.bytes};
  return {{data, data, found.label}, nullptr, &region.device, region.memory == MemoryKind::pinned};
}

// A loop that runs off a block faults only where the pool's pages end.
FoundBlock live_block_before(const Region& region, Address address) noexcept {
  if (!region.holds_slabs()) {
    const Block* const block = region.block_from(address);
    return block != nullptr ? region.find(block->address + region.front_guard(block->flags)) : FoundBlock{};
  }
  // Every block starts at a multiple of the cache line.
  const Address last = align_down(address, cache_line_bytes);
  for (Address at = last; region.contains(at) && last - at < 2 * page_bytes; at -= cache_line_bytes) {
    if (const FoundBlock found = region.find(at); found.base != 0) return found;
  }
  return {};
}

/// Only checked mode remembers stacks, and blocks that have gone.
std::optional<BlockFacts> remembered_at(Address address) noexcept {
  auto* const ledger = dynamic_cast<Ledger*>(work_observer());
  return ledger != nullptr ? ledger->last_block_at(address) : std::nullopt;
}

std::string_view conclusion_of(const Diagnosis& diagnosis) noexcept {
  switch (diagnosis.cause) {
    case Cause::forked:
      return ". A device's memory stays with the parent; copy it to the host before the fork";
    case Cause::freed:
      return ", which has been freed. Free it only after its last use";
    case Cause::pool_dropped:
      return ", which went with its pool. Keep a handle of the pool while its blocks are used";
    case Cause::outside_blocks:
      return ". Check the index, and that the block has not been freed";
    case Cause::asleep:
      return "\" is asleep. Wake it first";
    case Cause::device_memory:
      break;
  }
  if (!diagnosis.block.device->backend().stream_abilities().launch) {
    return ". The CPU cannot reach that device's memory. Copy it to the host, or use pinned or managed "
           "memory";
  }
  if (diagnosis.in_callback) {
    return ". Under sim.strict a function reaches only the ranges that it declares. Queue it with launch, "
           "and list this block among its reads or writes";
  }
  return ". Under sim.strict the host cannot reach device memory, as on a GPU. Use copy or fill, or a launch "
         "that declares the block";
}

}  // namespace

// It opens no `ReadSection`, since the thread may be inside one. A region can go meanwhile only if the
// program is freeing the very memory that it has faulted on.
std::optional<Diagnosis> diagnose(Address address) noexcept {
  const auto diagnosis = [&](Cause cause, const BlockFacts& block) {
    return Diagnosis{cause, address, block, in_stream_callback()};
  };
  const AddressOwner* const owner = owner_of(address);
  const auto* const region = dynamic_cast<const Region*>(owner);
  // Managed memory faults as a matter of course, and adopted memory is the program's to protect.
  if (owner != nullptr && region == nullptr) return std::nullopt;

  const std::optional<BlockFacts> known = remembered_at(address);
  if (region == nullptr) {
    if (!known) return std::nullopt;
    return diagnosis(known->freed != nullptr ? Cause::freed : Cause::pool_dropped, *known);
  }
  if (const FoundBlock live = region->find(address); live.base != 0) {
    if (const char* const group = region->sleeping_group())
      return Diagnosis{Cause::asleep, address, facts_of(live, *region), in_stream_callback(), group};
    // The program has protected that page itself.
    if (region->device.backend().memory(region->memory).abilities().host_accessible) return std::nullopt;
    const bool forked = region->device.lost_in_fork();
    return diagnosis(forked ? Cause::forked : Cause::device_memory, known.value_or(facts_of(live, *region)));
  }
  // A block of a pool that has gone says nothing about the one that has the address now.
  if (known && known->checker != nullptr) {
    const bool freed = known->freed != nullptr && region->find(known->data.begin).base != known->data.begin;
    return diagnosis(freed ? Cause::freed : Cause::outside_blocks, *known);
  }
  const FoundBlock before = live_block_before(*region, address);
  const std::optional<BlockFacts> with_stacks = before.base != 0 ? remembered_at(before.base) : std::nullopt;
  return diagnosis(Cause::outside_blocks, with_stacks.value_or(facts_of(before, *region)));
}

Explanation::Explanation(const Diagnosis& diagnosis) noexcept {
  const std::string_view who = diagnosis.in_callback ? "a function on a stream" : "the host";
  add("forebay: segmentation fault: ", diagnosis.cause == Cause::forked ? "a forked child" : who,
      " touched ");
  if (diagnosis.cause == Cause::outside_blocks) {
    add("0x", Number{diagnosis.address, hexadecimal}, ", which is in a pool on ",
        diagnosis.block.device->name(), " but in no live block",
        diagnosis.block.data.begin != 0 ? ": it is " : "");
  }
  if (diagnosis.block.data.begin != 0) add_place(diagnosis.address, diagnosis.block);
  if (diagnosis.cause == Cause::asleep)
    add(", whose group \"", std::string_view{diagnosis.group}.substr(0, letters_.size() / 4));
  add(conclusion_of(diagnosis), "\n");
}

// The block is written as findings write it.
void Explanation::add_place(Address address, const BlockFacts& block) noexcept {
  const auto [low, high] = std::minmax(address, block.data.begin);
  add("offset ", address < block.data.begin ? "-" : "", Number{high - low}, " of ");
  const std::string_view label = peek_label(block.held_label.id()).substr(0, letters_.size() / 2);
  label.empty() ? add("a block with no label") : add("\"", label, "\"");
  add(" (", Number{block.data.bytes()}, block.data.bytes() == 1 ? " byte" : " bytes", " at 0x",
      Number{block.data.begin, hexadecimal}, " on ", block.device->name(), block.pinned ? ", pinned)" : ")");
}

void Explanation::append(std::string_view words) noexcept {
  length_ += words.copy(letters_.data() + length_, letters_.size() - length_);
}

void Explanation::append(Number number) noexcept {
  char* const start = letters_.data();
  length_ = static_cast<std::size_t>(
      std::to_chars(start + length_, start + letters_.size(), number.value, number.base).ptr - start);
}

}  // namespace forebay::detail
