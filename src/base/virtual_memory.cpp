#include "base/virtual_memory.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>

#include "base/bytes.hpp"
#include "base/sanitizers.hpp"

namespace forebay::detail {
namespace {

void* map_anonymous(std::size_t bytes, int protection) noexcept {
  void* base = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return base == MAP_FAILED ? nullptr : base;
}

}  // namespace

void* reserve_addresses(std::size_t bytes, std::size_t alignment) noexcept {
  const std::size_t slack = alignment > system_page_bytes ? alignment : 0;
  const std::size_t kept = align_up(bytes, system_page_bytes);
  if (kept < bytes || kept + slack < kept) return nullptr;
  void* mapped = map_anonymous(kept + slack, PROT_NONE);
  if (mapped == nullptr || slack == 0) return mapped;
  const Address start = align_up(address_of(mapped), alignment);
  const std::size_t before = start - address_of(mapped);
  if (before != 0) munmap(mapped, before);
  munmap(pointer_to(start + kept), slack - before);
  return pointer_to(start);
}

void* reserve_zeroed(std::size_t bytes) noexcept {
  void* base = map_anonymous(bytes, PROT_READ | PROT_WRITE);
  // Tables are touched sparsely, and a huge page would commit 2 MiB for one entry.
  if (base != nullptr) madvise(base, bytes, MADV_NOHUGEPAGE);
  return base;
}

void release_addresses(void* base, std::size_t bytes) noexcept {
  munmap(base, bytes);
}

std::size_t address_budget(std::size_t sharers) noexcept {
  // Half of x86-64's user address space. ThreadSanitizer leaves room for only a thousand reservations of 1
  // GiB.
  std::size_t space = under_thread_sanitizer() ? 1024 * gib : 64 * 1024 * gib;
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) == 0) space = std::min<std::size_t>(space, limit.rlim_cur);
  // The n-th sharer gets 1/n of a sixteenth, so the first thousand together take less than half.
  return std::min(space / 16 / sharers, under_thread_sanitizer() ? gib : 1024 * gib);
}

Footprint process_footprint() noexcept {
  std::FILE* const file = std::fopen("/proc/self/statm", "re");
  if (file == nullptr) return {};
  std::size_t shared = 0;
  std::size_t own = 0;
  static_cast<void>(std::fscanf(file, "%*u %*u %zu %*u %*u %zu", &shared, &own) == 2);
  static_cast<void>(std::fclose(file));
  const auto page = static_cast<std::size_t>(getpagesize());
  return {own * page, shared * page};
}

std::size_t file_size_limit() noexcept {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

std::size_t data_limit() noexcept {
  rlimit limit{};
  return getrlimit(RLIMIT_DATA, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

}  // namespace forebay::detail
