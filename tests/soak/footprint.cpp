#include "soak/footprint.hpp"

#include <malloc.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace forebay::test {
namespace {

bool heap_is_a_sanitizers() {
  return __sanitizer_get_current_allocated_bytes != nullptr;
}

/// Live allocations alone, so that neither an allocator's caches nor a quarantine hide or feign a leak.
std::size_t heap_kib() {
  if (heap_is_a_sanitizers()) return __sanitizer_get_current_allocated_bytes() / 1024;
  const auto heap = mallinfo2();
  return (heap.uordblks + heap.hblkhd) / 1024;
}

std::size_t entries_of(const char* folder) {
  return static_cast<std::size_t>(std::distance(std::filesystem::directory_iterator{folder}, {}));
}

/// Managed memory's pages are a file's, which are not resident once unmapped.
std::size_t memory_files_kib() {
  std::size_t blocks = 0;
  for (const auto& each : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    std::error_code closed;
    struct stat file{};
    if (read_symlink(each.path(), closed).string().starts_with("/memfd:") &&
        stat(each.path().c_str(), &file) == 0) {
      blocks += static_cast<std::size_t>(file.st_blocks);
    }
  }
  return blocks / 2;
}

std::size_t resident_kib() {
  std::size_t pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages >> pages;
  return pages * 4;
}

std::size_t mappings() {
  std::ifstream maps{"/proc/self/maps"};
  return static_cast<std::size_t>(std::count(std::istreambuf_iterator<char>{maps}, {}, '\n'));
}

std::optional<std::size_t> unless_sanitized(std::size_t slack) {
  return heap_is_a_sanitizers() ? std::nullopt : std::optional{slack};
}

}  // namespace

std::vector<Gauge> read_footprint() {
  // What the C library's arenas cache is not the program's. Setting the threshold stops it from rising.
  if (!heap_is_a_sanitizers()) {
    mallopt(M_TRIM_THRESHOLD, 128 * 1024);
    malloc_trim(0);
  }
  // Records of threads, streams and buffers are kept for reuse, so a busier moment than any before adds a
  // few.
  return {{"heap KiB", heap_kib(), 512},
          {"files", entries_of("/proc/self/fd"), 0},
          {"KiB in memory files", memory_files_kib(), 0},
          {"threads", entries_of("/proc/self/task"), 0},
          {"resident KiB", resident_kib(), unless_sanitized(16 * 1024)},
          {"mappings", mappings(), unless_sanitized(64)}};
}

}  // namespace forebay::test
