#include "backend/host/system_pages.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "backend/backend.hpp"
#include "base/bytes.hpp"
#include "base/sanitizers.hpp"
#include "base/virtual_memory.hpp"

namespace forebay::detail {
namespace {

constexpr int read_write = PROT_READ | PROT_WRITE;
// MREMAP_DONTUNMAP, which the headers of C libraries older than Linux 5.7 lack.
constexpr int keep_source_mapped = 4;

bool map_afresh(void* at, std::size_t bytes, int protection) noexcept {
  return mmap(at, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == at;
}

// This bypasses the C library, whose mremap UCX hooks under MPI. The hook of UCX 1.13 drops the last
// argument, and so would map over a random address. Its registration cache still sees the source being
// decommitted.
bool remap(Address from, Address to, std::size_t bytes) noexcept {
  constexpr long flags = MREMAP_MAYMOVE | MREMAP_FIXED | keep_source_mapped;
  return static_cast<Address>(syscall(SYS_mremap, from, bytes, bytes, flags, to)) == to;
}

// Tries to move two system pages, of which the second has the given protection.
bool can_remap(int second_protection) noexcept {
  constexpr std::size_t bytes = 2 * system_page_bytes;
  void* from = reserve_zeroed(bytes);
  if (from == nullptr) return false;
  void* to = reserve_zeroed(bytes);
  const bool moved =
      to != nullptr &&
      mprotect(pointer_to(address_of(from) + system_page_bytes), system_page_bytes, second_protection) == 0 &&
      remap(address_of(from), address_of(to), bytes);
  // A refused call may have unmapped its target, and another thread may own those addresses by now.
  if (moved) release_addresses(to, bytes);
  release_addresses(from, bytes);
  return moved;
}

}  // namespace

void advise_pages(void* at, std::size_t bytes, PageSize size) noexcept {
  if (size != PageSize::usual) madvise(at, bytes, size == PageSize::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

bool commit_pages(void* at, std::size_t bytes, PageSize size) noexcept {
  if (mprotect(at, bytes, read_write) != 0) return false;
  advise_pages(at, bytes, size);
  return true;
}

// Linux counts a fixed mapping against the limit only where it adds address space. Decommitting first would
// not work: another thread could take the room, and leave the pages at neither address.
bool commit_in_exchange(void* at, std::size_t bytes) noexcept {
  return map_afresh(at, bytes, read_write);
}

void decommit_pages(void* at, std::size_t bytes) noexcept {
  unpoison(address_of(at), bytes);
  // A fresh mapping merges with its neighbours. At the limit on mappings it is refused, and the addresses
  // then stay accessible.
  if (!map_afresh(at, bytes, PROT_NONE)) madvise(at, bytes, MADV_DONTNEED);
}

void* allocate_whole(std::size_t bytes, std::size_t alignment, PageSize size) noexcept {
  void* base = nullptr;
  if (bytes < page_bytes) {
    return posix_memalign(&base, std::max(alignment, sizeof(void*)), bytes) == 0 ? base : nullptr;
  }
  base = reserve_addresses(bytes, size == PageSize::small ? alignment : std::max(alignment, page_bytes));
  if (base == nullptr || commit_pages(base, bytes, size)) return base;
  release_addresses(base, bytes);
  return nullptr;
}

void release_whole(void* base, std::size_t bytes) noexcept {
  unpoison(address_of(base), bytes);
  if (bytes < page_bytes) {
    std::free(base);
  } else {
    release_addresses(base, bytes);
  }
}

Remapping probe_remapping() noexcept {
  if (can_remap(PROT_READ)) return Remapping::by_run;
  return can_remap(read_write) ? Remapping::by_page : Remapping::none;
}

void remap_pages(void* from, void* to, std::size_t bytes, Remapping how) noexcept {
  if (how == Remapping::none) return;
  // Trying a run and falling back to pages would not do: older kernels unmap the target before they refuse.
  const std::size_t step = how == Remapping::by_run ? bytes : page_bytes;
  for (std::size_t done = 0; done < bytes; done += step) {
    if (remap(address_of(from) + done, address_of(to) + done, step)) continue;
    map_afresh(pointer_to(address_of(to) + done), step, read_write);
    return;
  }
}

}  // namespace forebay::detail
