#include "workspace/scratch_file.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <forebay/size.hpp>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <limits>
#include <string_view>

#include "base/descriptor.hpp"
#include "base/fail.hpp"

namespace forebay::detail {
namespace {

constexpr std::string_view signature = "Forebay workspace 1\n";

[[noreturn]] void refuse_file(ErrorCode code, const std::string& path, std::string_view reason) {
  fail(code, "cannot back a workspace with \"{}\": {}", path, reason);
}

[[noreturn]] void fail_for_space(const std::string& path, std::size_t bytes, std::string_view reason) {
  throw OutOfMemory{
      {.requested_bytes = bytes},
      text("cannot allocate {} for a workspace in \"{}\": {}; lower host_bytes, or choose another "
           "place for the file",
           format_size(bytes), path, reason)};
}

bool has_signature(int descriptor) {
  std::array<char, signature.size()> start{};
  return pread(descriptor, start.data(), start.size(), 0) == std::ssize(start) &&
         std::string_view{start.data(), start.size()} == signature;
}

/// Before any is taken: a hopeless `posix_fallocate` fills the disk for other programs until it fails.
void check_space(int descriptor, const std::string& path, std::size_t bytes, const struct stat& status) {
  if (bytes > std::numeric_limits<off_t>::max() - ScratchFile::header_bytes) {
    fail_for_space(path, bytes, "no file can be so large");
  }
  const std::size_t total = ScratchFile::header_bytes + bytes;
  // Past this limit the kernel sends SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && total > limit.rlim_cur) {
    fail_for_space(path, bytes, text("ulimit -f allows files of {}", format_size(limit.rlim_cur)));
  }
  struct statvfs disk{};
  if (fstatvfs(descriptor, &disk) != 0 || disk.f_blocks == 0) return;
  const std::size_t free_bytes = disk.f_bavail * disk.f_frsize;
  if (total > free_bytes + static_cast<std::size_t>(status.st_blocks) * S_BLKSIZE) {
    fail_for_space(path, bytes, text("its disk has {} free", format_size(free_bytes)));
  }
}

/// Btrfs would otherwise need new space for every write. Other file systems refuse the flag.
void turn_off_copy_on_write(int descriptor) noexcept {
  int flags = 0;
  if (ioctl(descriptor, FS_IOC_GETFLAGS, &flags) != 0) return;
  flags |= FS_NOCOW_FL;
  ioctl(descriptor, FS_IOC_SETFLAGS, &flags);
}

}  // namespace

ScratchFile::ScratchFile(const std::string& path, std::size_t bytes, std::size_t min_bytes) : bytes_{bytes} {
  const bool created = open(path);
  // A file system with no locks gives another error, and then nothing can be checked.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(descriptor_);
    refuse_file(ErrorCode::invalid_state, path,
                "another workspace is using it, or that one's arrays, views or queued work; give each "
                "workspace its own file, or name a directory");
  }
  try {
    prepare(path, min_bytes);
  } catch (...) {
    if (created) unlink(path.c_str());
    close(descriptor_);
    throw;
  }
}

ScratchFile::~ScratchFile() {
  // A forked child shares the lock, and would hold it after this `close`.
  if (depth_ == fork_depth()) flock(descriptor_, LOCK_UN);
  close(descriptor_);
}

bool ScratchFile::open(const std::string& path) {
  if (path.find('\0') != std::string::npos)
    refuse_file(ErrorCode::invalid_argument, path, "it has a null byte");
  constexpr int flags = O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
  descriptor_ = ::open(path.c_str(), flags);
  if (descriptor_ < 0 && errno == ENOENT) {
    descriptor_ = ::open(path.c_str(), flags | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    if (descriptor_ >= 0) return true;
  } else if (descriptor_ < 0 && errno == EISDIR) {
    // Network file systems lack O_TMPFILE.
    std::string name = path + "/.forebay-workspace-XXXXXX";
    descriptor_ = mkostemp(name.data(), O_CLOEXEC);
    if (descriptor_ >= 0) unlink(name.c_str());
    temporary_ = true;
  }
  if (descriptor_ >= 0) return false;
  const int error = errno;
  if (error == ENOSPC || error == EDQUOT) fail_for_space(path, bytes_, describe_system_error(error));
  refuse_file(ErrorCode::invalid_argument, path, describe_system_error(error));
}

void ScratchFile::prepare(const std::string& path, std::size_t min_bytes) {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode) ||
      (status.st_size != 0 && !has_signature(descriptor_))) {
    refuse_file(
        ErrorCode::invalid_argument, path,
        "it exists and is not a workspace's file, so it is left as it is; name a new file or a directory");
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  if (bytes_ == 0 && size > header_bytes) bytes_ = size - header_bytes;
  if (bytes_ < min_bytes) {
    refuse_file(ErrorCode::invalid_argument, path,
                text("its arena cannot grow, so set host_bytes to at least {}", format_size(min_bytes)));
  }
  check_space(descriptor_, path, bytes_, status);

  if (size == 0) turn_off_copy_on_write(descriptor_);
  int error = 0;
  // First, so that the file is known for a workspace's whenever the process ends.
  if (size == 0 && pwrite(descriptor_, signature.data(), signature.size(), 0) < 0) error = errno;
  if (error == 0) {
    do {
      error = posix_fallocate(descriptor_, 0, static_cast<off_t>(header_bytes + bytes_));
    } while (error == EINTR);
  }
  if (error == 0) return;
  // Gives back what the attempt took.
  while (ftruncate(descriptor_, status.st_size) != 0 && errno == EINTR) {
  }
  fail_for_space(path, bytes_, describe_system_error(error));
}

}  // namespace forebay::detail
