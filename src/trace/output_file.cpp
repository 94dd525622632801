#include "output_file.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <tuple>

namespace forebay::detail {
namespace {

constexpr mode_t new_file_mode = 0666;
constexpr mode_t permission_bits = 0777;
constexpr int max_links = 40;  // The kernel's own limit.

[[noreturn]] void throw_errno() {
  throw std::system_error{errno, std::generic_category()};
}

[[noreturn]] void refuse_as_taken() {
  throw OutputRefused{OutputRefused::Reason::taken, "it is busy: another output is being written there"};
}

int open_for_output(const std::string& path, int flags) noexcept {
  return open(path.c_str(), flags | O_CLOEXEC, new_file_mode);
}

/// On a file system without locks the call fails with another error, and only the file's modification time
/// protects it.
bool lock_alone(int descriptor) noexcept {
  return flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

/// Resolves symbolic links, even if the last one's target does not exist yet.
std::string behind_links(const std::string& path) {
  std::filesystem::path file = std::filesystem::absolute(path);
  for (int links = 0; links < max_links && is_symlink(file); ++links) {
    file = file.parent_path() / read_symlink(file);
  }
  return file;
}

std::string folder_of(const std::string& file) {
  return std::filesystem::path{file}.parent_path();
}

std::string name_in_proc(int descriptor) {
  return "/proc/self/fd/" + std::to_string(descriptor);
}

/// Tries new names beside `target` until `create` finds one free. Empty if it fails for another cause.
template <class Create>
std::string create_under_new_name(const std::string& target, const Create& create) {
  // Not the process's id, which repeats across the containers that share a folder.
  for (auto number = std::chrono::system_clock::now().time_since_epoch().count();; ++number) {
    std::string name = folder_of(target) + "/.forebay-draft-" + std::to_string(number);
    if (create(name)) return name;
    if (errno != EEXIST) return {};
  }
}

}  // namespace

OutputFile::OutputFile(Output output, std::optional<timespec> claimed_since) : output_{std::move(output)} {
  struct stat file{};
  const bool exists = stat(path().c_str(), &file) == 0;
  if (exists && is_stream(file)) {
    // A pipe opened for reading too would never learn that its reader has gone.
    placed_ = Descriptor{open_for_output(path(), O_WRONLY)};
    if (!placed_) throw_errno();
    if (claimed_since && !lock_alone(placed_.get())) refuse_as_taken();
  } else if (const int own = exists ? own_output_to(file) : -1; own >= 0) {
    if (claimed_since) {
      throw OutputRefused{OutputRefused::Reason::in_use, "the program's own output goes to that file"};
    }
    // As /dev/stdout is, when the shell sends that to a file: the bytes join that output.
    check_output(output_);
    placed_ = Descriptor{fcntl(own, F_DUPFD_CLOEXEC, 0)};
    if (!placed_) throw_errno();
  } else {
    regular_ = true;
    take_name(claimed_since);
    target_ = behind_links(path());
    if (!placed_ || fstat(placed_.get(), &file) != 0 || file.st_size != 0) begin_draft();
  }
}

OutputFile::~OutputFile() {
  if (getpid() != owner_) return;
  discard();
  // Closing would not end the lock while a child that was forked meanwhile has the file open.
  if (placed_ && regular_) flock(placed_.get(), LOCK_UN);
}

void OutputFile::take_name(std::optional<timespec> claimed_since) {
  struct stat held{};
  struct stat named{};
  const auto has_the_name = [&](const Descriptor& file) {
    return fstat(file.get(), &held) == 0 && stat(path().c_str(), &named) == 0 && same_file(held, named);
  };
  if (!placed_ || !has_the_name(placed_)) {
    Descriptor file{open_for_output(path(), O_RDWR | (claimed_since ? O_CREAT : 0))};
    if (!file && (errno != ENOENT || claimed_since)) throw_errno();
    // A lock may also be free because its holder has just replaced the file.
    if (file && !(lock_alone(file.get()) && has_the_name(file))) refuse_as_taken();
    if (claimed_since && held.st_size != 0 &&
        std::tie(held.st_mtim.tv_sec, held.st_mtim.tv_nsec) >
            std::tie(claimed_since->tv_sec, claimed_since->tv_nsec)) {
      refuse_as_taken();
    }
    placed_ = std::move(file);
  }
  check_output(output_);
}

void OutputFile::begin_draft() {
  // A link in /proc may lead to a file that has no name, and so no folder.
  if (access(path().c_str(), F_OK) == 0 && access(target_.c_str(), F_OK) != 0) throw_errno();
  // An O_TMPFILE draft vanishes with its process, however that ends. NFS does not support it.
  Descriptor draft{open_for_output(folder_of(target_), O_RDWR | O_TMPFILE)};
  if (!draft || access(name_in_proc(draft.get()).c_str(), F_OK) != 0) {
    draft_name_ = create_under_new_name(target_, [&](const std::string& name) {
      const int created = open_for_output(name, O_RDWR | O_CREAT | O_EXCL);
      if (created >= 0) draft = Descriptor{created};
      return created >= 0;
    });
    if (draft_name_.empty()) {
      throw std::system_error{errno, std::generic_category(), "no draft can be made in its folder"};
    }
  }
  lock_alone(draft.get());
  if (struct stat old{}; placed_ && fstat(placed_.get(), &old) == 0) {
    // Only root may give a file away, and some file systems keep neither owners nor modes.
    if (fchown(draft.get(), old.st_uid, old.st_gid) != 0) {
      std::ignore = fchown(draft.get(), static_cast<uid_t>(-1), old.st_gid);
    }
    fchmod(draft.get(), old.st_mode & permission_bits);
  }
  draft_ = std::move(draft);
}

void OutputFile::write(std::string_view bytes) {  // NOLINT(*-member-function-const): it changes the file
  const WriteSignalsBlocked blocked;
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor(), bytes.data(), bytes.size());
    if (written > 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (const int error = written < 0 ? errno : EIO; error != EINTR) {
      WriteSignalsBlocked::discard(error);
      throw std::system_error{error, std::generic_category()};
    }
  }
}

void OutputFile::commit() {
  // A network's file system may tell of a full disk only now, and a crash must not leave an empty file.
  if (regular_ && fdatasync(descriptor()) != 0 && errno != EINVAL) throw_errno();
  if (draft_) {
    // Something else may have been put there since.
    take_name(std::nullopt);
    if (draft_name_.empty()) {
      const std::string source = name_in_proc(draft_.get());
      draft_name_ = create_under_new_name(target_, [&](const std::string& name) {
        return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
      });
      if (draft_name_.empty()) throw_errno();
    }
    if (std::rename(draft_name_.c_str(), target_.c_str()) != 0) throw_errno();
    draft_name_.clear();
    placed_ = Descriptor{std::move(draft_)};
  }
  committed_ = true;
}

void OutputFile::replace_with(std::string_view bytes) {
  try {
    if (regular_ && committed_) begin_draft();
    write(bytes);
    commit();
  } catch (...) {
    discard();
    throw;
  }
}

void OutputFile::leave_no_draft() noexcept {
  if (!draft_name_.empty()) unlink(draft_name_.c_str());
  draft_name_.clear();
}

void OutputFile::discard() noexcept {
  leave_no_draft();
  if (draft_) {
    draft_ = Descriptor{};
    // The named file is now complete, so the next attempt needs a draft too.
    committed_ = true;
  } else if (regular_ && !committed_) {
    std::ignore = ftruncate(placed_.get(), 0);
    lseek(placed_.get(), 0, SEEK_SET);
  }
}

WriteSignalsBlocked::WriteSignalsBlocked() noexcept {
  sigset_t both;
  sigemptyset(&both);
  sigaddset(&both, SIGPIPE);
  sigaddset(&both, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &both, &before_);
}

WriteSignalsBlocked::~WriteSignalsBlocked() {
  pthread_sigmask(SIG_SETMASK, &before_, nullptr);
}

void WriteSignalsBlocked::discard(int error) noexcept {
  if (error != EPIPE && error != EFBIG) return;
  sigset_t raised;
  sigemptyset(&raised);
  sigaddset(&raised, error == EPIPE ? SIGPIPE : SIGXFSZ);
  const timespec at_once{};
  sigtimedwait(&raised, nullptr, &at_once);
}

}  // namespace forebay::detail
