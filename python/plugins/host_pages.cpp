#include "host_pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>

#include "backend/host/huge_pages.hpp"

namespace forebay::plugins {
namespace {

using Bytes = std::span<std::byte>;

// Below this size glibc may reuse memory too. From it, programs count on zeros that cost nothing.
constexpr std::size_t smallest_discarded_bytes = std::size_t{32} << 20;
// Discarding part of a huge page would split it permanently.
constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

struct Parts {
  Bytes front;
  Bytes whole;
  Bytes back;
};

/// Needs at least one huge page's bytes.
Parts split_at_huge_pages(Bytes range) noexcept {
  const std::size_t front = -reinterpret_cast<std::uintptr_t>(range.data()) % huge_page_bytes;
  const std::size_t whole = (range.size() - front) / huge_page_bytes * huge_page_bytes;
  return {range.first(front), range.subspan(front, whole), range.subspan(front + whole)};
}

void write_zeros(Bytes range) noexcept {
  std::memset(range.data(), 0, range.size());
}

/// The kernel refuses for locked pages.
bool discard(Bytes pages) noexcept {
  return madvise(pages.data(), pages.size(), MADV_DONTNEED) == 0;
}

std::size_t system_page_bytes() noexcept {
  static const auto bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return bytes;
}

/// Takes `smallest_discarded_bytes` at most. A page that is not in memory may be in swap, so it is discarded
/// and not just left.
void clear_few_pages(Bytes pages) noexcept {
  std::array<unsigned char, smallest_discarded_bytes / 4096> flags;
  if (mincore(pages.data(), pages.size(), flags.data()) != 0) return write_zeros(pages);
  const std::size_t page_bytes = system_page_bytes();
  const std::size_t count = pages.size() / page_bytes;
  for (std::size_t first = 0, end = 0; first < count; first = end) {
    const bool resident = (flags[first] & 1) != 0;
    while (end < count && ((flags[end] & 1) != 0) == resident) ++end;
    const Bytes run = pages.subspan(first * page_bytes, (end - first) * page_bytes);
    if (resident || !discard(run)) write_zeros(run);
  }
}

void clear_pages(Bytes pages) noexcept {
  if (pages.size() < smallest_discarded_bytes) return clear_few_pages(pages);
  const Parts parts = split_at_huge_pages(pages);
  clear_few_pages(parts.front);
  if (!discard(parts.whole)) write_zeros(parts.whole);
  clear_few_pages(parts.back);
}

bool is_all_zeros(Bytes range) noexcept {
  return range.empty() ||
         (range[0] == std::byte{} && std::memcmp(range.data(), range.data() + 1, range.size() - 1) == 0);
}

}  // namespace

void* allocate_cleared(const Pool& pool, std::size_t bytes, bool huge) {
  const std::size_t page_bytes = system_page_bytes();
  // No pool has a block so large that its size cannot be rounded.
  if (bytes > SIZE_MAX - page_bytes) return pool.allocate(bytes);
  // A page shared with a neighbour would have to be written, and would commit the huge page around it.
  const std::size_t rounded = (bytes + page_bytes - 1) / page_bytes * page_bytes;
  void* const block = pool.allocate_aligned(rounded, page_bytes);
  (huge ? detail::advise_huge_pages : detail::withdraw_huge_pages)(block, rounded);
  clear_pages({static_cast<std::byte*>(block), rounded});
  return block;
}

void discard_tail(void* block, std::size_t bytes, std::size_t kept) noexcept {
  const Bytes tail = Bytes{static_cast<std::byte*>(block), bytes}.subspan(kept);
  if (bytes >= smallest_discarded_bytes && tail.size() >= huge_page_bytes)
    discard(split_at_huge_pages(tail).whole);
}

void move_bytes(void* to, void* from, std::size_t bytes) noexcept {
  const Bytes source{static_cast<std::byte*>(from), bytes};
  const Bytes target{static_cast<std::byte*>(to), bytes};
  const auto source_of = [&](Bytes part) { return source.subspan(part.data() - target.data(), part.size()); };
  const auto copy = [&](Bytes part) { std::memcpy(part.data(), source_of(part).data(), part.size()); };
  if (bytes < smallest_discarded_bytes) return copy(target);
  const Parts parts = split_at_huge_pages(target);
  Bytes resident = split_at_huge_pages(source).whole;
  copy(parts.front);
  for (Bytes left = parts.whole; !left.empty(); left = left.subspan(huge_page_bytes)) {
    const Bytes part = left.first(huge_page_bytes);
    // Reading an untouched page commits nothing.
    if (!is_all_zeros(source_of(part)) || !discard(part)) copy(part);
    if (resident.empty() || resident.data() > source_of(part).data()) continue;
    discard(resident.first(huge_page_bytes));
    resident = resident.subspan(huge_page_bytes);
  }
  copy(parts.back);
}

}  // namespace forebay::plugins
