#include "backend/host/shared_files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/fail.hpp"
#include "base/virtual_memory.hpp"

namespace forebay::detail {

Span SharedFiles::first_part(Span pages) noexcept {
  return {pages.begin, std::min(pages.end, align_down(pages.begin, file_bytes) + file_bytes)};
}

SharedFiles::File& SharedFiles::file_at(Address address) {
  File& file = files_[align_down(address, file_bytes)];
  if (file.descriptor) return file;
  if (file_size_limit() < file_bytes) {
    fail(ErrorCode::driver, "shareable pages need a sparse file of 1 GiB in memory; raise ulimit -f");
  }
  Descriptor made{memfd_create("forebay-shared", MFD_CLOEXEC)};
  if (!made || ftruncate(made.number(), file_bytes) != 0) {
    fail(ErrorCode::driver, "cannot make a file in memory for shareable pages: {}",
         describe_system_error(errno));
  }
  file = {std::move(made), {}};
  return file;
}

void SharedFiles::take(Span pages, const Attach& attach) {
  while (pages.bytes() != 0) {
    const Span part = first_part(pages);
    int number = -1;
    {
      const std::scoped_lock lock{mutex_};
      File& file = file_at(part.begin);
      for (Address at = part.begin; at < part.end; at += page_bytes)
        file.taken.set(at % file_bytes / page_bytes);
      number = file.descriptor.number();
    }
    if (!attach(part, number, part.begin % file_bytes)) fail_to_map_file();
    pages.begin = part.end;
  }
}

void SharedFiles::give_back(Span pages) noexcept {
  const std::scoped_lock lock{mutex_};
  for (Span part; pages.bytes() != 0; pages.begin = part.end) {
    part = first_part(pages);
    const auto found = files_.find(align_down(part.begin, file_bytes));
    if (found == files_.end()) continue;
    File& file = found->second;
    if (file.descriptor) {
      fallocate(file.descriptor.number(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(part.begin % file_bytes), static_cast<off_t>(part.bytes()));
    }
    for (Address at = part.begin; at < part.end; at += page_bytes)
      file.taken[at % file_bytes / page_bytes] = false;
    if (file.taken.none()) files_.erase(found);
  }
}

SharedPages SharedFiles::describe(Span wanted) {
  const Span part = first_part(wanted);
  const std::scoped_lock lock{mutex_};
  Descriptor copy{fcntl(file_at(part.begin).descriptor.number(), F_DUPFD_CLOEXEC, 0)};
  if (!copy) fail(ErrorCode::driver, "cannot describe shareable pages: {}", describe_system_error(errno));
  return {std::move(copy), part, part.begin % file_bytes};
}

bool map_file(Span part, int file, std::size_t offset, bool accessible) noexcept {
  void* const at = pointer_to(part.begin);
  if (mmap(at, part.bytes(), accessible ? PROT_READ | PROT_WRITE : PROT_NONE, MAP_SHARED | MAP_FIXED, file,
           static_cast<off_t>(offset)) != at) {
    return false;
  }
  // A core dump would commit every page of a shared mapping in order to read it.
  madvise(at, part.bytes(), MADV_DONTDUMP);
  return true;
}

void fail_to_map_file() {
  fail(ErrorCode::driver, "the system refused to map shared pages; raise vm.max_map_count");
}

}  // namespace forebay::detail
