#include "trace/trace_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/bytes.hpp"

namespace forebay::detail {
namespace {

// A multiple of every size of page. Windows grow with the file, so that a short trace has a short tail.
constexpr std::size_t smallest_window = 64 * kib;
constexpr std::size_t largest_window = mib;

/// On a copy-on-write or network file system, a store to preallocated space can still meet a full disk, which
/// would raise SIGBUS.
bool keeps_allocated_space(int descriptor) noexcept {
  struct statfs system{};
  if (fstatfs(descriptor, &system) != 0) return false;
  return system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
         system.f_type == TMPFS_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC;
}

}  // namespace

TraceFile::TraceFile(std::unique_ptr<OutputFile> file, bool mapped) noexcept
    : file_{std::move(file)},
      mapped_{mapped && file_->regular() && keeps_allocated_space(file_->descriptor())} {}

TraceFile::~TraceFile() {
  unmap_window();
}

void TraceFile::append(std::string_view rows) {
  if (rows.empty()) return;
  // The first rows are never mapped: a kill could leave only zero bytes, which no later run would replace.
  const bool first = length_ == 0;
  if (mapped_ && !first && length_ + rows.size() > window_end_ && !move_window(rows.size())) stop_mapping();
  if (mapped_ && !first) {
    // The first byte goes last: a reader stops at a zero byte, so a kill cannot leave it half a row.
    char* const at = window_ + (length_ - window_begin_);
    std::memcpy(at + 1, rows.data() + 1, rows.size() - 1);
    std::atomic_signal_fence(std::memory_order_release);
    *at = rows.front();
  } else {
    write_through(rows);
  }
  length_ += rows.size();
}

bool TraceFile::move_window(std::size_t needed) noexcept {
  unmap_window();
  const std::size_t begin = align_down(length_, smallest_window);
  const std::size_t end =
      align_up(length_ + std::max(needed, std::min(length_, largest_window)), smallest_window);
  const WriteSignalsBlocked blocked;
  if (fallocate(file_->descriptor(), 0, static_cast<off_t>(begin), static_cast<off_t>(end - begin)) != 0) {
    WriteSignalsBlocked::discard(errno);
    return false;
  }
  void* const window = mmap(nullptr, end - begin, PROT_READ | PROT_WRITE, MAP_SHARED, file_->descriptor(),
                            static_cast<off_t>(begin));
  if (window == MAP_FAILED) return false;
  window_ = static_cast<char*>(window);
  window_begin_ = begin;
  window_end_ = end;
  return true;
}

void TraceFile::unmap_window() noexcept {
  if (window_ != nullptr) munmap(window_, window_end_ - window_begin_);
  window_ = nullptr;
  window_begin_ = window_end_ = 0;
}

void TraceFile::write_through(std::string_view rows) {
  try {
    file_->write(rows);
  } catch (const std::system_error&) {
    trim();
    throw;
  }
}

void TraceFile::trim() noexcept {
  unmap_window();
  if (!file_->regular()) return;
  // A failure leaves zero bytes, or part of a row, and readers take both.
  std::ignore = ftruncate(file_->descriptor(), static_cast<off_t>(length_));
  lseek(file_->descriptor(), static_cast<off_t>(length_), SEEK_SET);
}

void TraceFile::stop_mapping() noexcept {
  trim();
  mapped_ = false;
}

void TraceFile::mark_cut_short() noexcept {
  stop_mapping();
  if (!file_->regular() || length_ == 0) return;
  const auto resize = [&](std::size_t length) {
    const WriteSignalsBlocked blocked;
    if (ftruncate(file_->descriptor(), static_cast<off_t>(length)) != 0) {
      WriteSignalsBlocked::discard(errno);
      return false;
    }
    length_ = length;
    return true;
  };
  // Where the file may not grow at all, the zero takes the place of the last line end.
  if (!resize(length_ + 1) && resize(length_ - 1)) resize(length_ + 1);
}

}  // namespace forebay::detail
