#include "pool/page_table.hpp"

#include "base/fail.hpp"
#include "base/sanitizers.hpp"
#include "base/virtual_memory.hpp"

namespace forebay::detail {
namespace {

constexpr std::size_t smallest_reservation = 64 * mib;

// Counted over all pools, since they share the process's virtual address space.
std::atomic<std::size_t> reservation_count;

}  // namespace

MemorySource& PageTable::driver(std::size_t calls) const noexcept {
  calls_ += settings_.traits.cpu_written ? 1 : calls;
  return *settings_.source;
}

void PageTable::set_reserved(std::size_t bytes) noexcept {
  FOREBAY_ASSERT(bytes <= limit_);
  reserved_ = bytes;
  peak_ = peak_bytes();
  run_count_ = runs_.size();
  on_change_(bytes);
}

void PageTable::count(PageKind kind, std::size_t change) noexcept {
  if (!is_on_host(kind)) return set_reserved(reserved_ + change);
  (kind == PageKind::spilled ? spilled_ : on_host_) += change;
  peak_spilled_ = peak_spilled_bytes();
  run_count_ = runs_.size();
}

std::size_t PageTable::headroom_for(PageKind kind) const noexcept {
  if (kind != PageKind::spilled) return kind == PageKind::host ? SIZE_MAX : headroom();
  const std::size_t most = spill_limit_;
  return most - std::min(most, spilled_.load());
}

Address PageTable::allocate(std::size_t bytes, std::size_t alignment) {
  const Address base = address_of(driver().allocate(bytes, alignment));
  if (base == 0) return 0;
  ++created_;
  set_reserved(reserved_ + bytes);
  return base;
}

void PageTable::release(Span allocation) {
  if (settings_.traits.poisoned) unpoison(allocation.begin, allocation.bytes());
  driver().release(pointer_to(allocation.begin), allocation.bytes());
  set_reserved(reserved_ - allocation.bytes());
}

Span PageTable::reserve(std::size_t least, std::size_t most) {
  // Gaps consume virtual address space, and more of it the fuller the pool runs.
  const std::size_t roomy = limit_ < settings_.capacity / 2 ? 4 * limit_ : 2 * settings_.capacity;
  // A large pool is not held to the share that each of many small pools would get.
  const std::size_t share = std::max(address_budget(reservation_count + 1), reserved_bytes());
  for (std::size_t bytes = std::min({std::max(roomy, smallest_reservation), address_budget(), share, most});;
       bytes /= 2) {
    bytes = std::max(align_down(bytes, page_bytes), least);
    if (const Address base = address_of(driver().reserve(bytes)); base != 0) {
      ++reservation_count;
      return {base, base + bytes};
    }
    if (bytes == least) return {};
  }
}

// Unmaps one handle at a time, since a list would need host memory, which may have run out.
void PageTable::unreserve(Span reservation) noexcept {
  std::size_t bytes = 0;
  PageKind kind{};
  for (auto run = runs_.lower_bound(reservation.begin); run != runs_.end() && run->first < reservation.end;) {
    const PageHandle& handle = run->second;
    if (settings_.traits.poisoned) unpoison(run->first, handle.bytes);
    succeeds_with_retries([&] { driver(2).unmap(pointer_to(run->first), {&handle, 1}); });
    bytes += handle.bytes;
    kind = handle.kind;
    run = runs_.erase(run);
  }
  if (bytes != 0) count(kind, -bytes);
  --reservation_count;
  succeeds_with_retries([&] { driver().unreserve(pointer_to(reservation.begin), reservation.bytes()); });
}

bool PageTable::map(Address at, std::span<PageHandle> handles) {
  FOREBAY_ASSERT(handles_in({at, at + bytes_of(handles)}).empty());
  // The entries are allocated first, since nothing may fail once the driver has mapped the handles.
  Runs added;
  for (Address next = at; const PageHandle& each : handles) {
    added.emplace_hint(added.end(), std::exchange(next, next + each.bytes), each);
  }
  if (!driver(2 * handles.size() + 1).map(pointer_to(at), handles)) return false;
  for (auto handle = handles.begin(); auto& entry : added) entry.second = *handle++;
  runs_.merge(added);
  created_ += handles.size();
  count(handles.front().kind, bytes_of(handles));
  announce({at, at + bytes_of(handles)}, true);
  return true;
}

void PageTable::move(Span from, Address to, bool for_large_block) {
  std::vector<PageHandle> handles = handles_in(from);
  FOREBAY_ASSERT(bytes_of(handles) == from.bytes() && handles_in({to, to + from.bytes()}).empty());
  for (PageHandle& each : handles) each.for_large_block = for_large_block;
  if (settings_.traits.poisoned) unpoison(from.begin, from.bytes());
  driver(2 * handles.size() + 1).move(pointer_to(from.begin), pointer_to(to), handles);
  for (std::size_t offset = 0; const PageHandle& each : handles) {
    auto node = runs_.extract(from.begin + offset);
    node.key() = to + std::exchange(offset, offset + each.bytes);
    node.mapped() = each;
    runs_.insert(std::move(node));
  }
  moved_bytes_ += from.bytes();
  announce(from, false);
  announce({to, to + from.bytes()}, true);
}

void PageTable::unmap(Span span) {
  const std::vector<PageHandle> handles = handles_in(span);
  FOREBAY_ASSERT(bytes_of(handles) == span.bytes());
  if (settings_.traits.poisoned) unpoison(span.begin, span.bytes());
  driver(2 * handles.size()).unmap(pointer_to(span.begin), handles);
  runs_.erase(runs_.find(span.begin), runs_.lower_bound(span.end));
  count(handles.front().kind, -span.bytes());
  announce(span, false);
}

std::vector<PageHandle> PageTable::handles_in(Span span) const {
  std::vector<PageHandle> handles;
  for (auto run = runs_.lower_bound(span.begin); run != runs_.end() && run->first < span.end; ++run) {
    handles.push_back(run->second);
  }
  return handles;
}

std::size_t PageTable::metadata_bytes() const noexcept {
  return run_count_ * (sizeof(Runs::value_type) + 4 * sizeof(void*));  // With a tree node's links.
}

}  // namespace forebay::detail
