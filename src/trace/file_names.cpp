// Which file is this process's, when many are given the same name.
#include "trace/file_names.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <optional>
#include <string_view>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/fork.hpp"
#include "base/text.hpp"

namespace forebay::detail {
namespace {

// Process ids repeat across the containers and machines that share a folder.
constexpr int most_namesakes = 1000;

timespec loaded_at;

[[gnu::constructor]] void note_load_time() {
  clock_gettime(CLOCK_REALTIME, &loaded_at);
}

std::optional<unsigned> number_in(const char* variable) {
  const char* const value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  const std::string_view digits = value != nullptr ? value : "";
  unsigned number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  return error == std::errc{} && end == digits.end() ? std::optional{number} : std::nullopt;
}

std::string rank_suffix() {
  // The innermost launcher first: torchrun often runs under Slurm.
  constexpr std::array<std::pair<const char*, const char*>, 4> launchers{{
      {"RANK", "WORLD_SIZE"},
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      {"PMI_RANK", "PMI_SIZE"},
      {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
  }};
  for (const auto& [rank_variable, count_variable] : launchers) {
    const std::optional<unsigned> rank = number_in(rank_variable);
    if (rank && (*rank != 0 || number_in(count_variable).value_or(1) > 1)) return text(".rank{}", *rank);
  }
  return {};
}

std::string with_suffix(const std::string& path, std::string_view suffix) {
  const std::filesystem::path whole{path};
  return (whole.parent_path() / whole.stem()).string().append(suffix) + whole.extension().string();
}

[[noreturn]] void fail_with_errno(int error) {
  throw std::system_error{error, std::generic_category()};
}

bool written_since_load(const struct stat& status) noexcept {
  return status.st_size != 0 && std::tie(status.st_mtim.tv_sec, status.st_mtim.tv_nsec) >
                                    std::tie(loaded_at.tv_sec, loaded_at.tv_nsec);
}

bool is_special(const std::string& path) noexcept {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode);
}

/// As /dev/stdout is, when the shell sends that to a file.
bool is_own_output(const struct stat& file) noexcept {
  return std::ranges::any_of(std::array{STDOUT_FILENO, STDERR_FILENO}, [&](int descriptor) {
    struct stat output{};
    return fstat(descriptor, &output) == 0 && output.st_dev == file.st_dev && output.st_ino == file.st_ino;
  });
}

/// -1 if the file is another process's.
int open_alone(const std::string& path, bool spare_recent) {
  if (struct stat old{}; stat(path.c_str(), &old) == 0 && S_ISREG(old.st_mode) && is_own_output(old)) {
    throw std::system_error{EINVAL, std::generic_category(), "the program's own output goes to that file"};
  }
  // A pipe opened for reading too would never learn that its reader has gone.
  const int access = is_special(path) ? O_WRONLY : O_RDWR;
  const int descriptor = open(path.c_str(), access | O_CREAT | O_CLOEXEC, 0666);  // NOLINT(*-vararg)
  if (descriptor < 0) fail_with_errno(errno);
  // A file system that has no locks fails with another error, and the file's time must do.
  const bool locked_out = flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  struct stat status{};
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  if (locked_out || (regular && spare_recent && written_since_load(status))) {
    close(descriptor);
    return -1;
  }
  if (regular && ftruncate(descriptor, 0) != 0) {
    const int error = errno;
    close(descriptor);
    fail_with_errno(error);
  }
  return descriptor;
}

}  // namespace

std::string absolute_path(const std::string& path) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  return error ? path : absolute.string();
}

ClaimedFile claim_file(const std::string& path) {
  if (is_special(path)) {
    // It can take no suffix, and two processes' rows must not mix in it.
    if (fork_depth() != 0) fail_with_errno(EBUSY);
    return replace_file(path);
  }
  const std::string rank = rank_suffix();
  for (int attempt = fork_depth() == 0 ? 0 : 1; attempt <= most_namesakes; ++attempt) {
    const std::string process = attempt == 0 ? "" : text(".pid{}", getpid());
    const std::string name = with_suffix(path, rank + process + (attempt > 1 ? text("-{}", attempt) : ""));
    if (const int descriptor = open_alone(name, true); descriptor >= 0) return {name, descriptor};
  }
  fail_with_errno(EBUSY);
}

ClaimedFile replace_file(const std::string& path) {
  ClaimedFile file{path};
  file.descriptor = open_alone(path, false);
  if (file.descriptor < 0) fail_with_errno(EBUSY);
  return file;
}

}  // namespace forebay::detail
