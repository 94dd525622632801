// The pool's side of IPC: which blocks have tickets, and how many importers hold each.
#include <algorithm>

#include "backend/shared_pages.hpp"
#include "base/fail.hpp"
#include "pool/group_state.hpp"

namespace forebay::detail {
namespace {

void require_exportable(const Region& region, const MemoryAbilities& abilities, Address address) {
  const Heap& heap = region.heap();
  if (!region.paged) {
    fail(ErrorCode::unsupported,
         "cannot export {:#x}: its pool grows by whole segments for a library that registers them; allocate "
         "it "
         "in a group",
         address);
  }
  if (!heap.awake()) {
    fail(ErrorCode::invalid_state, "cannot export {:#x}: its group \"{}\" is asleep; wake it first", address,
         heap.group->name());
  }
  if (is_on_host(heap.pages)) {
    fail(
        ErrorCode::unsupported,
        "cannot export {:#x}: it {}, whose pages cannot be shared; copy it to a block on the device", address,
        heap.pages == PageKind::spilled ? "has spilled to the host" : "is in a group that lives on the host");
  }
  if (heap.pages == PageKind::device && !abilities.exports_any_page) {
    fail(ErrorCode::unsupported,
         "cannot export {:#x}: its pages are private to this process; allocate it in a group with "
         "shareable=on",
         address);
  }
  if (heap.group) heap.group->require_own_pages("export a block of");
}

// Compares in constant time.
bool secrets_match(const Secret& first, const Secret& second) noexcept {
  unsigned difference = 0;
  for (std::size_t index = 0; index < first.size(); ++index) difference |= first[index] ^ second[index];
  return difference == 0;
}

}  // namespace

bool PoolState::is_imported(const LiveBlock& block) const noexcept {
  if ((block.flags() & shared_flag) == 0) return false;
  const auto found = exports_.find(block.base());
  return found != exports_.end() && found->second.importers != 0;
}

LiveBlock PoolState::block_to_share(Address address, std::string_view action) const {
  const std::optional<LiveBlock> block =
      storage_.closed ? std::nullopt : LiveBlock::find(storage_.regions, address);
  if (!block || (block->flags() & freed_flag) != 0)
    fail(ErrorCode::invalid_argument, "cannot {} {:#x}: it is in no live block, so it was freed already",
         action, address);
  if (block->base() != address) {
    fail(ErrorCode::invalid_argument,
         "cannot {} {:#x}: it is {} bytes into the block at {:#x}; give the block's start, and send the "
         "offset "
         "with the ticket",
         action, address, address - block->base(), block->base());
  }
  return *block;
}

ExportedBlock PoolState::export_block(Address address, const Secret& fresh) {
  check_pages(device(), settings(), PageKind::shareable, "export a block");
  // Registering this thread revokes any other thread's bias, before a block's flags are changed.
  static_cast<void>(storage_.caches.select(this_thread()));
  const Locked guard{storage_.lock};
  for (;;) {
    LiveBlock block = block_to_share(address, "export");
    require_exportable(*block.parts().region, settings().source->abilities(), address);
    if (uses_.of(block) == nullptr) continue;
    Export& entry = exports_[address];
    entry.secret = entry.secret.value_or(fresh);
    entry.awaited = entry.importers == 0;
    return {block.requested(), *entry.secret};
  }
}

void PoolState::revoke_export(Address address) {
  const Locked guard{storage_.lock};
  const auto found = exports_.find(block_to_share(address, "revoke the ticket of").base());
  if (found == exports_.end()) return;
  found->second = {.secret = {}, .importers = found->second.importers};
  if (found->second.importers == 0) exports_.erase(found);
}

Span PoolState::open_export(Address address, const Secret& secret) {
  const Locked supplying{supply_.pages.mutex};
  const Locked guard{storage_.lock};
  const auto found = exports_.find(address);
  const std::optional<LiveBlock> block = LiveBlock::find(storage_.regions, address);
  if (found == exports_.end() || !found->second.secret || !secrets_match(*found->second.secret, secret) ||
      !block || (block->flags() & freed_flag) != 0) {
    return {};
  }
  if (const Heap& heap = block->parts().region->heap(); !heap.awake())
    fail(ErrorCode::invalid_state, "the block's group \"{}\" is asleep; have its process wake it",
         heap.group->name());
  ++found->second.importers;
  found->second.awaited = false;
  const PageTable::Runs& runs = supply_.pages.runs();
  const auto last = std::prev(runs.lower_bound(address + block->requested()));
  return {std::prev(runs.upper_bound(address))->first, last->first + last->second.bytes};
}

SharedPages PoolState::describe_export(const Span& wanted) {
  const Locked supplying{supply_.pages.mutex};
  const auto& [at, handle] = *std::prev(supply_.pages.runs().upper_bound(wanted.begin));
  ++storage_.driver_calls;
  return settings().source->export_pages(wanted, pointer_to(at), handle);
}

void PoolState::close_export(Address address) {
  ThreadCache* const cache = storage_.caches.select(this_thread());
  {
    const Locked guard{storage_.lock};
    Export& entry = exports_.at(address);
    if (--entry.importers != 0) return;
    if (!entry.secret) exports_.erase(address);
    std::optional<LiveBlock> block = LiveBlock::find(storage_.regions, address);
    if (!block || (block->flags() & (freed_flag | locked_flag)) != freed_flag) return;
    finish_free(*block, {}, cache);
  }
  if (checking_) checking_->announce_delay(address, nullptr, {});
  if (settings().release_threshold) trim();
}

std::size_t PoolState::exports_in(const GroupState& group) const {
  return static_cast<std::size_t>(std::count_if(exports_.begin(), exports_.end(), [&](const auto& entry) {
    return (entry.second.importers != 0 || entry.second.awaited) &&
           storage_.regions.find(entry.first)->heap().group.get() == &group;
  }));
}

}  // namespace forebay::detail
