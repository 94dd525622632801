#include "backend/sim/aliased_region.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "base/virtual_memory.hpp"

namespace forebay::detail {
namespace {

constexpr int read_write = PROT_READ | PROT_WRITE;

// The file is needed only until it is mapped, so regions use up no descriptors.
bool share_memory(void* first, void* second, std::size_t bytes) noexcept {
  if (bytes > file_size_limit()) return false;
  const int file = memfd_create("forebay-sim", MFD_CLOEXEC);
  if (file < 0) return false;
  const auto map_at = [&](void* at) {
    return mmap(at, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, file, 0) == at;
  };
  const bool shared = ftruncate(file, static_cast<off_t>(bytes)) == 0 && map_at(first) && map_at(second);
  close(file);
  return shared;
}

}  // namespace

std::optional<AliasedRegion> AliasedRegion::create(std::size_t bytes, std::size_t alignment) noexcept {
  void* device = reserve_addresses(bytes, alignment);
  if (device == nullptr) return {};
  const std::size_t whole = align_up(bytes, system_page_bytes);
  if (void* alias = reserve_addresses(whole, system_page_bytes)) {
    if (share_memory(device, alias, whole)) {
      // A core dump would commit every page of a shared mapping in order to read it.
      for (void* each : {device, alias}) madvise(each, whole, MADV_DONTDUMP);
      return AliasedRegion{{address_of(device), address_of(device) + whole}, address_of(alias)};
    }
    release_addresses(alias, whole);
  }
  release_addresses(device, whole);
  return {};
}

void AliasedRegion::destroy() const noexcept {
  for (const Address start : {span_.begin, alias_}) release_addresses(pointer_to(start), span_.bytes());
}

bool AliasedRegion::commit(Span part) const noexcept {
  return mprotect(alias_of(part.begin), part.bytes(), read_write) == 0;
}

void AliasedRegion::decommit(Span part) const noexcept {
  discard(part);
  mprotect(alias_of(part.begin), part.bytes(), PROT_NONE);
}

void AliasedRegion::discard(Span part) const noexcept {
  madvise(alias_of(part.begin), part.bytes(), MADV_REMOVE);
}

void AliasedRegion::open(Span part) const noexcept {
  // Opening a part splits a kernel mapping, which fails at the limit on them; opening the whole does not.
  if (mprotect(pointer_to(part.begin), part.bytes(), read_write) != 0) {
    mprotect(pointer_to(span_.begin), span_.bytes(), read_write);
  }
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): the counterpart of `open`
void AliasedRegion::close(Span part) const noexcept {
  mprotect(pointer_to(part.begin), part.bytes(), PROT_NONE);
}

void AliasedRegion::disown() const noexcept {
  for (const Address start : {span_.begin, alias_}) {
    void* at = pointer_to(start);
    constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
    if (mmap(at, span_.bytes(), PROT_NONE, flags, -1, 0) != at) mprotect(at, span_.bytes(), PROT_NONE);
  }
}

}  // namespace forebay::detail
