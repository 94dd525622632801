#include "managed/backing_file.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <limits>

#include "backend/backend.hpp"
#include "base/fail.hpp"
#include "base/virtual_memory.hpp"

namespace forebay::detail::paging {
namespace {

constexpr Span all_offsets{0, std::numeric_limits<off_t>::max()};

}  // namespace

BackingFile::BackingFile() {
  unused_.add(all_offsets, all_offsets);
}

std::optional<std::size_t> BackingFile::take(std::size_t bytes) {
  const std::optional<std::size_t> offset = unused_.take(bytes, page_bytes);
  if (!offset || grow_to(*offset + bytes)) return offset;
  give_back(*offset, bytes);
  return std::nullopt;
}

void BackingFile::give_back(std::size_t offset, std::size_t bytes) noexcept {
  succeeds([&] { unused_.add({offset, offset + bytes}, all_offsets); });
}

std::size_t BackingFile::next_data(std::size_t from) const {
  return seek(from, SEEK_DATA);
}

std::size_t BackingFile::next_hole(std::size_t from) const {
  return seek(from, SEEK_HOLE);
}

bool BackingFile::grow_to(std::size_t bytes) noexcept {
  if (bytes <= bytes_) return true;
  if (bytes > file_size_limit()) return false;
  if (descriptor_ < 0) descriptor_ = memfd_create("forebay-managed", MFD_CLOEXEC);
  if (descriptor_ < 0 || ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0) return false;
  bytes_ = bytes;
  return true;
}

std::size_t BackingFile::seek(std::size_t from, int what) const {
  const off_t found = lseek(descriptor_, static_cast<off_t>(from), what);
  if (found >= 0) return static_cast<std::size_t>(found);
  if (errno == ENXIO) return SIZE_MAX;
  fail(ErrorCode::driver, "cannot read managed memory's file; did the program close its descriptor?");
}

}  // namespace forebay::detail::paging
